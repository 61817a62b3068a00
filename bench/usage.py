"""Runs a command, and prints its CPU seconds and peak MiB. The command's output goes to standard error.

This is a program of its own, and a small one, because Linux counts a process's peak into that of each that it starts.
"""

import os
import sys

pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
