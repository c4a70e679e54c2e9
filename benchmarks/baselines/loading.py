"""Reading a batch with h5py in the training thread."""

import h5py
import numpy as np
import torch


class Loader:
    """With `hold_open`, as a research script does. Without, as Reelcap's release b20428d did: a file opened a row."""

    def __init__(self, stores, device, hold_open):
        self.stores = stores
        self.device = device
        paths = [path for store in stores for path in store.shards] if hold_open else []
        self.held = {path: h5py.File(path, "r", locking=False)["features"] for path in paths}

    def row(self, path, row):
        if self.held:
            return self.held[path][row]
        with h5py.File(path, "r", locking=False) as shard:
            return shard["features"][row]

    def batch(self, rows):
        streams = []
        for store in self.stores:
            stacked = np.empty((len(rows), store.identity.steps, store.width), np.float32)
            for at, row in enumerate(rows):
                stacked[at] = self.row(*store.places[str(row)])
            streams.append(torch.from_numpy(stacked).to(self.device))
        return streams
