"""What users hold: `App`, `Job`, `Run`, `Schedule` and the contexts."""

from typing import TYPE_CHECKING

__all__ = ["on_use"]

if TYPE_CHECKING:
    from tenure._api import operations as on_use
else:

    class _OnUse:
        """Stands for `operations`, and imports it at the first use. So `import tenure` is quick."""

        def __getattr__(self, name: str) -> object:
            from tenure._api import operations

            return getattr(operations, name)

    on_use = _OnUse()
