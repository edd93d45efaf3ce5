"""A refresh of the whole catalogue from several suppliers, as supplier.py serves them.

tenure -A refresh.py run refresh_catalogue 'urls=["http://127.0.0.1:8001"]'
"""

from datetime import timedelta

import staging
from app import app, staging_name
from sync import supplier_pages

import tenure


@app.job(key="refresh", on_interrupt="resume")
def refresh_catalogue(ctx: tenure.Context, urls: list[str]) -> dict[str, int]:
    """Stages the feeds side by side, and publishes them at once. A later feed's product wins."""
    refresh = f"refresh:{staging_name(ctx)}"
    ctx.once("clear", staging.clear_refreshes)
    feeds = ({"refresh": refresh, "feed": feed, "url": url} for feed, url in enumerate(urls))
    staged = sum(run.result() for run in ctx.map("feeds", stage_feed, feeds))
    changed, priced = ctx.once("compare", lambda db: staging.price_changes(db, refresh))
    if changed * 5 > priced and ctx.wait_for("approved", timeout=timedelta(days=3)) is not True:
        raise tenure.Failure(f"The change of {changed:,} of {priced:,} prices was turned down.")
    published = ctx.call("publish", publish, refresh=refresh, staged=staged)
    return {"published": published, "prices_changed": changed}


@app.job(budget=600, on_interrupt="resume", retries=3)
def stage_feed(ctx: tenure.Context, refresh: str, feed: int, url: str) -> int:
    for batch in ctx.batches("stage", supplier_pages(ctx, url), cursor=lambda row: row["sku"]):
        with batch.transaction() as db:
            staging.add(db, refresh, [row | {"line": feed} for row in batch.items])
            batch.count(staged=len(batch.items))
    return ctx.counts.get("staged", 0)


@app.job(on_interrupt="resume", retries=3)
def publish(ctx: tenure.Context, refresh: str, staged: int) -> int:
    """One transaction, so that shoppers see the old catalogue or the new one, and never a mix."""

    def copy(db) -> int:
        if staging.count(db, refresh) != staged:
            raise tenure.Failure("A later refresh has replaced these feeds. Start a new one.")
        return sum(staging.publish(db, refresh))

    return ctx.once("publish", copy)
