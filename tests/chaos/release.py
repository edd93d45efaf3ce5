"""The module that workers load, with the job whose code changes.

Each deploy copies this file with another `RELEASE`, so the job's source really differs.
"""

from tests.chaos import decisions, streams, workflows  # noqa: F401
from tests.chaos.shop import Service, app, note, resumes
from tests.chaos.terms import change_in

RELEASE = 0

changes = [change_in(number) for number in range(1, RELEASE + 1)]
renames = changes.count("renamed") + changes.count("bare rename")
declared = renames - (change_in(RELEASE) == "bare rename")
patch = changes.count("patched")


@app.job(renamed={f"fee{n}": f"fee{n + 1}" for n in range(declared)}, isolate=False, **resumes)
def subscribe(ctx, token: str):
    service = Service(ctx, token)
    for number in range(changes.count("harmless") % 2 + 1):
        ctx.step(f"look:{RELEASE // 2 % 3}:{number}", lambda: None)
    if patch:
        insures = ctx.patched(f"insurance {patch}")
        note(ctx, token, f"patch {patch}", insures)
        if insures:
            service.effect(f"insure{patch}")
    service.effect(f"fee{renames}", about="fee")
    note(ctx, token, "release", RELEASE)
    ctx.wait_for("go")
    service.effect("receipt")
