"""One of the processes of `test_pytorch`: trains, validates, resumes, and writes down what it saw."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, get_worker_info

import skewless


class Ranker(nn.Module):
    """Sized by the spec alone. Row 0 of each table is for null."""

    def __init__(self, spec):
        super().__init__()
        sizes = spec.vocabulary_sizes
        self.tables = nn.ModuleList(nn.Embedding(sizes[name] + 1, 1) for name in spec.sparse_names)
        self.clicked = nn.EmbeddingBag(sizes["clicked_ids"] + 1, 1, include_last_offset=True)
        self.linear = nn.Linear(len(spec.dense_names), 1)

    def forward(self, batch):
        ids = sum(table(batch["sparse"][:, place] + 1) for place, table in enumerate(self.tables))
        values, offsets = batch["lists"]["clicked_ids"]
        return (self.linear(batch["dense"].log1p()) + ids + self.clicked(values + 1, offsets))[:, 0]


def with_worker(batch):
    return batch | {"worker": get_worker_info().id}


def loader(feed):
    options = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(feed.torch_dataset(), batch_size=None, collate_fn=with_worker, **options)


def items(batch):
    return batch["columns"]["item"].tolist()


def main(rank, folder, split_ms):
    rendezvous = (folder / "rendezvous").as_uri()
    distributed.init_process_group("gloo", rendezvous, timedelta(minutes=3), world_size=2, rank=rank)
    options = {"batch_size": 16, "buffer_rows": 64, "columns": ["item"]}
    train, valid = skewless.Feed(folder / "samples", **options).split(split_ms)
    model = nn.parallel.DistributedDataParallel(Ranker(train.spec))
    optimizer, batches = torch.optim.SGD(model.parameters(), 0.05), loader(train)
    seen = {
        "steps": len(batches),
        "epochs": [[], []],
        "workers": [],
        "first": model.module.linear.bias.item(),
    }
    for epoch, steps in enumerate(seen["epochs"]):
        batches.dataset.set_epoch(epoch)
        for batch in batches:
            optimizer.zero_grad()
            labels, weight = batch["labels"]["clicked"], batch["weight"]
            nn.functional.binary_cross_entropy_with_logits(model(batch), labels, weight).backward()
            optimizer.step()
            steps.append(items(batch))
            seen["workers"].append(batch["worker"])
            if len(steps) == 3:
                cursor = train.cursor(batch["position"])
    seen["valid"] = list(map(items, loader(valid)))
    resumed = loader(skewless.Feed(folder / "samples", **options, cursor=cursor).split(split_ms)[0])
    resumed.dataset.set_epoch(1)
    seen |= {"resumed": list(map(items, resumed)), "last": model.module.linear.bias.item(), "cursor": cursor}
    try:
        skewless.Feed(folder / "samples", until=split_ms + rank * 1000).torch_dataset()
    except skewless.InputError as error:
        seen["refusal"] = str(error)
    (folder / f"{rank}.json").write_text(json.dumps(seen))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
