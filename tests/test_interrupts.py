"""Ctrl-C can come at any moment, and what is left is fit to go on with. Each case has a process of its own."""

import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")

PRELUDE = """
import random, signal
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.showtraceback = lambda *args, **kwargs: None
import tinygrad_edu as te
from tinygrad_edu._interrupts import _modes

signal.signal(signal.SIGALRM, signal.default_int_handler)
x = te.ones(2, 2, requires_grad=True)
model = te.nn.Sequential(te.nn.Linear(2, 2), te.nn.ReLU(inplace=True), te.nn.Linear(2, 2))
optimizer = te.optim.Adam(model.parameters())

def until_ctrl_c(work):
    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0002, 0.003), 0.05)
    try:
        while True:
            work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)

def modes():
    return [mode.get() for mode in all_modes]

all_modes = list(_modes())
"""


def output_of(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.strip()


def test_a_training_step_leaves_no_mode_on():
    changed = output_of("""
        def step():
            optimizer.zero_grad()
            te.nn.functional.mse_loss(model(x * x + x).tanh(), x.detach()).backward()
            optimizer.step()

        step()
        before = modes()
        for _ in range(1500):
            try:
                until_ctrl_c(step)
            except KeyboardInterrupt:
                pass
        print([mode.name for mode, old, new in zip(all_modes, before, modes()) if old != new])
    """)
    assert changed == "[]"


def test_an_interrupted_cell_leaves_none_of_its_with_blocks_open():
    changed = output_of("""
        pool = te.Pool()

        def work():
            with te.no_grad(), te.autocast("cpu"), pool, te.autograd.detect_anomaly():
                pass

        work()
        shell.user_ns.update(until_ctrl_c=until_ctrl_c, work=work)
        before, interrupted = modes(), 0
        for _ in range(300):
            interrupted += isinstance(shell.run_cell("until_ctrl_c(work)").error_in_exec, KeyboardInterrupt)
        print(interrupted, [mode.name for mode, old, new in zip(all_modes, before, modes()) if old != new])
    """)
    assert changed == "300 []"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_compiled_loop_stops_at_the_first_press_and_can_go_on(frozen):
    found = output_of(f"""
        from tinygrad_edu.core.listening import listeners
        from tinygrad_edu.core.tracing import tracing
        te.use_backend("simd")
        large, presses, lost = te.ones(4096), [], 0

        @te.compile(frozen={frozen})
        def step(x):
            optimizer.zero_grad()
            (loss := model(x).square().sum()).backward()
            optimizer.step()
            return loss, large * 2

        def press(*args):
            presses.append(1)
            signal.raise_signal(signal.SIGINT)

        [step(x.detach()) for _ in range(6)]
        before = modes()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, press)
        for _ in range(1000):
            presses.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0002, 0.003))
                while not presses:
                    step(x.detach())
                lost += 1
            except KeyboardInterrupt:
                pass
            assert not (listeners or tracing.tape or tracing.is_flushing) and modes() == before
        print(lost, step(x.detach())[0].isfinite().item())
    """)
    assert found == "0 True"
