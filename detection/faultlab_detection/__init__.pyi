from .benchmark.run import bench as bench
from .clustering.run import cluster as cluster
from .detecting.run import detect as detect
from .reproduction.run import reproduce as reproduce
