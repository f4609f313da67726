"""Small directory trees in the layouts of ANIMAL-10N, WebVision and Clothing1M."""

from s3_jax.config.schema import validate_config
from s3_jax.data.sources import open_source

SYNSETS = [f"n{1440764 + 7 * number:08}" for number in range(52)]
SHIRT, VEST, COAT, HOODIE = (f"images/{i}/0{i}/12{i},34{i}.jpg" for i in range(4))

TREES = {
    "animal10n": {
        "training/9_img_2.jpg": "",
        "training/0_img_7.JPG": "",
        "training/._0_img_7.jpg": "",
        "training/Thumbs.db": "",
        "testing/4_img_1.png": "",
    },
    "webvision": {
        "info/train_filelist_google.txt": (
            "google/q0001/a.jpg 0\ngoogle/q0090/b.jpg 50\ngoogle/q0088/c.jpg 49\n"
        ),
        "info/val_filelist.txt": "val000001.jpg 999\r\nval000002.jpg 7\r\n\r\n",
        "google/q0001/a.jpg": "",
        "google/q0088/c.jpg": "",
        "val_images_256/val000002.jpg": "",
        "ilsvrc12/val/.cache/0.JPEG": "",
        "ilsvrc12/val/n0_labels.txt": "",
        **{f"ilsvrc12/val/{synset}/{synset[-3:]}.JPEG": "" for synset in reversed(SYNSETS)},
    },
    "clothing1m": {
        "category_names_eng.txt": "T-Shirt\nDown Coat\nVest\n",
        "noisy_label_kv.txt": f"{SHIRT} 0\n{VEST} 2\n{COAT} 0\n",
        "clean_label_kv.txt": f"{COAT} 1\n{HOODIE} 2\n{VEST} 1\n",
        "noisy_train_key_list.txt": f"{VEST}\n{SHIRT}\n",
        "clean_val_key_list.txt": f"{HOODIE}\n",
        "clean_test_key_list.txt": f"{COAT}\n",
        **dict.fromkeys((SHIRT, VEST, COAT, HOODIE), ""),
    },
}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode("latin-1"))


def open_published(name, root, ilsvrc12_path=None):
    fields = {"data.source": name, "data.path": root, "data.ilsvrc12_path": ilsvrc12_path}
    return open_source(validate_config(fields))
