"""The program that runs untrusted JavaScript, in a process of its own.

It is started by path and imports only the engine. A script's one way out is `hostCall`, which
writes a line to the parent and returns the line that comes back.

    parent -> here   [file name, code]    run this, and its jobs and timers
    here -> parent   [method, ...]        a call, which the parent answers
    here -> parent   {"thrown": ...}      the code has finished
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

OUT_OF_TIME, OUT_OF_MEMORY = 71, 72


class Sandbox:
    def __init__(self, seconds: float, memory: int) -> None:
        import quickjs

        self.seconds = seconds
        self.deadline = seconds
        self.most_bytes = _peak_bytes() + 0.9 * memory
        self.thrown = quickjs.JSException
        self.context = quickjs.Context()
        self.context.set_memory_limit(memory)
        self.context.add_callable("hostCall", self.exchange)
        self.context.add_callable("hostEvaluate", self.evaluate)

    def watch(self) -> None:
        """The engine's own time limit forbids calls into Python, and a script can catch it."""
        parent = os.getppid()
        while time.process_time() < self.deadline and os.getppid() == parent:
            self.check_memory()
            time.sleep(0.1)
        os._exit(OUT_OF_TIME)

    def check_memory(self) -> None:
        """The engine keeps to its limit, but at the limit it may be unable to say so."""
        if _peak_bytes() > self.most_bytes:
            os._exit(OUT_OF_MEMORY)

    def evaluate(self, name: str, code: str) -> object:
        """A module's function, under the module's name. Null if it has a syntax error."""
        try:
            return self.context.eval_bytecode(self.context.compile(code, name))
        except self.thrown:
            return None

    def exchange(self, line: str) -> str:
        try:
            sys.stdout.buffer.write(line.encode() + b"\n")
            sys.stdout.buffer.flush()
        except OSError:
            os._exit(0)
        return sys.stdin.buffer.readline().decode() or os._exit(0)

    def run(self, name: str, code: str) -> str | None:
        self.deadline = time.process_time() + self.seconds
        try:
            self.context.eval_bytecode(self.context.compile(code, name))
            while self.context.execute_pending_job() or self.context.eval("nnconv.fireTimer()"):
                pass
        except (self.thrown, MemoryError) as error:
            return str(error)[:2000] or "out of memory"
        finally:
            self.check_memory()
        return None


def _peak_bytes() -> int:
    """0 where the system does not tell, as Linux does."""
    try:
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) << 10
    except OSError, IndexError:
        return 0


def main(site_packages: str, seconds: str, memory: str) -> None:
    sys.path.append(site_packages)
    sandbox = Sandbox(float(seconds), int(memory))
    threading.Thread(target=sandbox.watch, daemon=True).start()
    thrown = None
    while True:
        thrown = sandbox.run(*json.loads(sandbox.exchange(json.dumps({"thrown": thrown}))))


if __name__ == "__main__":
    main(*sys.argv[1:])
