"""The model card: what Skewless must know about a model, kept in the model's own ONNX metadata.

So a model is deployed by replacing one file, and can never be paired with another model's settings.
"""

import json
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from skewless.errors import InputError, ModelError, too_new
from skewless.pipelines.specs import ModelSpec, spec_document, spec_from_document

CARD_KEY = "skewless"
CARD_FORMAT = 1

Scale = Literal["probability", "logit", "raw"]


class Card(NamedTuple):
    """Describes a model's inputs and scores.

    `spec` lists the features that it was trained on. `output` names the output that holds the scores, which
    are on that `scale`. If negatives were sampled, the scores overstate the odds by 1 / `negative_rate`.
    """

    spec: ModelSpec
    output: str
    scale: Scale
    negative_rate: float


def card_text(card: Card) -> str:
    return json.dumps({"format": CARD_FORMAT, **card._asdict(), "spec": spec_document(card.spec)})


def read_card(metadata: Mapping[str, str]) -> Card:
    """Returns the card in a model's metadata. Raises `ModelError` if it is missing, damaged or too new."""
    if CARD_KEY not in metadata:
        raise ModelError("it has no spec; write it with `skewless.save_model`")
    try:
        document = json.loads(metadata[CARD_KEY])
        if document["format"] > CARD_FORMAT:
            raise ModelError(too_new("it", document["format"], CARD_FORMAT))
        spec = spec_from_document(document["spec"])
        card = Card(spec, str(document["output"]), document["scale"], float(document["negative_rate"]))
        if card.scale in get_args(Scale) and 0 < card.negative_rate <= 1:
            return card
    except InputError as error:
        raise ModelError(str(error)) from None
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise ModelError("its spec is damaged; write it again with `skewless.save_model`")
