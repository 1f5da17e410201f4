import sys

from afpose_ros.cli.main import executable

if __name__ == "__main__":
    sys.exit(executable())
