"""The compiled time loop. It steps several cases at once, one in each vector lane."""
