"""Each test fails if Python changes a private name on which `python_insides` relies."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenure._util import python_insides


def printed_by(program, folder):
    head = "from tenure._util import python_insides\n"
    command = [sys.executable, "-c", head + program]
    return subprocess.check_output(command, cwd=folder, text=True).split()


async def directly(task):
    await task


async def by_gather(task):
    await asyncio.gather(task)


async def by_wait(task):
    await asyncio.wait([task])


async def by_as_completed(task):
    await next(iter(asyncio.as_completed([task])))


async def by_task_group(task):
    async with asyncio.TaskGroup() as group:
        group.create_task(directly(task))


async def by_lock(task):
    lock = asyncio.Lock()
    await lock.acquire()
    await lock.acquire()


async def for_a_timer(task):
    await asyncio.sleep(60)


async def for_a_task_or_a_future(task):
    await asyncio.wait([task, asyncio.Future()])


FOR_TASKS = [directly, by_gather, by_wait, by_as_completed, by_task_group, by_lock]


@pytest.mark.parametrize("waits", [*FOR_TASKS, for_a_timer, for_a_task_or_a_future])
def test_a_wait_for_tasks_is_told_from_other_waits(waits):
    async def main():
        task = asyncio.create_task(waits(asyncio.create_task(asyncio.sleep(60))))
        for _ in range(5):
            await asyncio.sleep(0)
        return python_insides.awaits_other_tasks(task)

    assert asyncio.run(main()) is (waits in FOR_TASKS)


def test_the_running_loop_is_known_only_inside_it():
    async def main():
        return python_insides.running_loop() is asyncio.get_running_loop()

    assert asyncio.run(main())
    assert python_insides.running_loop() is None


def test_a_pool_s_thread_is_idle_only_between_its_calls():
    def call():
        thread = threading.current_thread()
        return thread, python_insides.is_idle_in_pool(thread)

    with ThreadPoolExecutor(1) as pool:
        thread, idle_in_call = pool.submit(call).result()
        give_up = time.monotonic() + 10
        while not python_insides.is_idle_in_pool(thread):
            assert time.monotonic() < give_up
            time.sleep(0.001)
    assert not idle_in_call


def test_exit_handlers_run_before_a_hard_exit(tmp_path):
    program = """
import atexit, os
atexit.register(print, "ran", flush=True)
python_insides.run_exit_handlers()
os._exit(0)
"""
    assert printed_by(program, tmp_path) == ["ran"]


def test_a_thread_learns_that_the_main_thread_has_ended(tmp_path):
    program = """
import threading

def outlive():
    threading.main_thread().join()
    print(python_insides.main_thread_has_ended())

print(python_insides.main_thread_has_ended())
threading.Thread(target=outlive).start()
"""
    assert printed_by(program, tmp_path) == ["False", "True"]


def test_each_outermost_import_of_a_new_module_is_wrapped(tmp_path):
    for name, more in {"outer": "import inner", "inner": "", "by_name": ""}.items():
        (tmp_path / f"{name}.py").write_text(f"print(__name__)\n{more}")
    program = """
import contextlib, importlib

@contextlib.contextmanager
def block():
    print("(")
    yield
    print(")")

python_insides.wrap_imports(block)
import outer
importlib.import_module("by_name")
importlib.import_module("outer")
"""
    assert printed_by(program, tmp_path) == ["(", "outer", "inner", ")", "(", "by_name", ")"]


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionError(), ValueError()], ids=repr)
def test_it_knows_which_errors_asyncio_copies(error):
    foreseen = []

    def fail():
        foreseen.append(python_insides.asyncio_may_copy(error))
        raise error

    with pytest.raises(type(error)) as raised:
        asyncio.run(asyncio.to_thread(fail))

    assert foreseen == [raised.value is not error]
    assert not python_insides.asyncio_may_copy(error)
