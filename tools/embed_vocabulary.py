"""Writes the default model's embeddings of the everyday words. Run it after changing the words or that model.

python -m tools.embed_vocabulary
"""

import numpy as np

from geosam3d.io.atomic import save_arrays
from geosam3d.models import Siglip
from geosam3d.objects.names import CAPTIONS, SHIPPED, vocabulary_key
from geosam3d.objects.outliner import model_key

if __name__ == "__main__":
    model = Siglip(device="cpu")
    key = vocabulary_key(model, model_key(Siglip.DEFAULT))
    save_arrays(SHIPPED, {"key": np.array(key), "names": model.embed_texts(CAPTIONS).astype(np.float16)})
