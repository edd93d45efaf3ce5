"""A worker follows its app's clock, so tests need not wait for long limits."""


def test_moving_the_clock_brings_a_kill_and_a_delayed_run(site):
    jobs = site.load("moved_clock.py", lease=86_400)
    hung, delayed = jobs.stubborn.start(), jobs.quick.using(delay=4000).start()
    site.worker()
    site.wait_for("began")
    jobs.clock.advance(5000)
    assert hung.wait(60).status == "timed_out"
    assert delayed.wait(60).result() == "done"
