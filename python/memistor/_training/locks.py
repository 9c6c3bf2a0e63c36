"""One lock per model, so that training calls on a model run one at a time.

The locks are stored outside the models, which keeps them out of pickles and copies.
"""

import os
import threading
import weakref

_LOCKS_BY_MODEL_ID: dict[int, threading.RLock] = {}


def get_training_lock(model: object) -> threading.RLock:
    """Return the model's lock. It is reentrant, because a callback may train or save the model."""
    model_id = id(model)
    if model_id not in _LOCKS_BY_MODEL_ID:
        # If two threads get here, `setdefault` keeps one lock for both.
        _LOCKS_BY_MODEL_ID.setdefault(model_id, threading.RLock())
        weakref.finalize(model, _LOCKS_BY_MODEL_ID.pop, model_id, None)
    return _LOCKS_BY_MODEL_ID[model_id]


# The thread that holds a lock may not exist in a forked child.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS_BY_MODEL_ID.clear)
