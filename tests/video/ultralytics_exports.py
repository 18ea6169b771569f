"""Seeded Ultralytics models, exported by Ultralytics, with what its own predictor finds in them."""

import json
import shutil

import numpy as np

SIDE = 192
OBJECTS = 25  # about so many anchors pass the threshold


def seeded(name, photographs):
    """Its norms have seen the photographs, so its outputs depend on them as trained ones do."""
    import torch
    from PIL import Image
    from ultralytics import RTDETR, YOLO
    from ultralytics.data.augment import LetterBox

    torch.manual_seed(0)
    model = (RTDETR if "rtdetr" in name else YOLO)(f"{name}.yaml")
    net = model.model
    fit = LetterBox(SIDE, scale_fill="rtdetr" in name)
    pixels = [fit(image=np.asarray(Image.open(path))) for path in photographs]
    batch = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255
    net.eval()
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.fill_(0.5)  # nearly linear, so that depth breeds no outliers
            layer.bias.data.fill_(1)
    with torch.no_grad():
        net(batch)
        net.eval()
        head = net.model[-1]
        for branch in ("cv3", "one2one_cv3", "dec_score_head"):
            for stack in getattr(head, branch, None) or []:
                last = stack[-1] if isinstance(stack, torch.nn.Sequential) else stack
                spread_scores(last, lambda: net(batch))
    return model


def spread_scores(layer, run):
    """A few then lie between 0.25 and 0.87, and none is so near 1 that it ties with others."""
    seen = []
    hook = layer.register_forward_hook(lambda _, __, logits: seen.append(logits))
    layer.bias.zero_()
    run()
    hook.remove()
    if seen:
        best = seen[0].flatten(1).topk(OBJECTS // 3).values  # of each picture
        gain = 3 / (best.max() - best.min())
        layer.weight *= gain
        layer.bias -= gain * best.min() + 1.1


def export(name, options, photographs, folder):
    """Writes model.onnx, and for each photograph an .npz of the predictor's results."""
    from ultralytics import RTDETR, YOLO

    folder.mkdir(parents=True, exist_ok=True)
    model = seeded(name, photographs)
    model.model.pt_path = str(folder / "exported.pt")
    path = model.export(format="onnx", imgsz=SIDE, verbose=False, **options)
    shutil.move(path, folder / "model.onnx")
    predictor = (RTDETR if "rtdetr" in name else YOLO)(folder / "model.onnx")
    for photograph in photographs:
        [result] = predictor(photograph, imgsz=SIDE, retina_masks=True, verbose=False)
        parts = {
            key: getattr(result, key) for key in ("boxes", "obb", "masks", "keypoints", "probs")
        }
        found = {key: part.data.numpy() for key, part in parts.items() if part is not None}
        np.savez_compressed(folder / f"{photograph.stem}.npz", **found)
    (folder / "names.json").write_text(json.dumps(predictor.names))
