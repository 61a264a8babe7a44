"""What VOCAL's own programs set for their process. The library leaves its caller's alone."""

import atexit
import gc


def limit_garbage_collection() -> None:
    """Call it before importing torch. Full collections over its objects take a third of a short run."""
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)
