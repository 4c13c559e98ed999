"""A real one-node Slurm on loopback, with its own key, socket, ports and folders."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
SEARCHED = f"{os.environ['PATH']}:/usr/sbin"
MAX_ARRAY_SIZE = 4

# Two harmless device files stand in for GPUs, so that jobs which ask for some can start.
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
MaxArraySize={size}
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES MaxTime=60
"""


def why_not():
    if absent := [name for name in PROGRAMS if not shutil.which(name, path=SEARCHED)]:
        return f"Slurm is not installed (no {absent[0]})"
    return "starting a Slurm of its own needs root" if os.geteuid() else None


def slurm(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True).stdout.strip()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue", "-o", "%i %j %T %r %E")
        time.sleep(0.2)


@contextmanager
def running_cluster(set_variable):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            ports = [server.getsockname()[1] for server in (first, second)]
        host = socket.gethostname().split(".")[0]
        config = CONFIG.format(host=host, ports=ports, user=getpass.getuser(), folder=folder, size=MAX_ARRAY_SIZE)
        (folder / "slurm.conf").write_text(config)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        set_variable("SLURM_CONF", str(folder / "slurm.conf"))

        def start(name, *flags):
            program = shutil.which(name, path=SEARCHED)
            process = subprocess.Popen([program, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("pid", "log", "seed")]
        start(
            "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", f"--key-file={folder}/key", *files
        )
        wait_until((folder / "munge.socket").exists, 20)
        start("slurmctld", "-D", "-c")
        start("slurmd", "-D", "-N", "node")
        wait_until(lambda: slurm("sinfo", "-h", "-o", "%t") == "idle", 60)
        try:
            yield
        finally:
            slurm("scancel", "--signal=KILL", "--full", "--partition=main")
            slurm("scancel", "--partition=main")
            wait_until(lambda: not slurm("squeue", "-h"), 60)
