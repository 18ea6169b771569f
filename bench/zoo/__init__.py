"""Networks as people deploy them, from the libraries that they take them from."""

# Measured beside PyTorch by the suite `today`.
TODAY = [
    "yolo11n:1",
    "yolo11n:16",
    "yolov8s-seg:1",
    "rtdetr-r18:1",
    "segformer-b0:1",
    "depth-anything-s:1",
    "swin_t:8",
    "convnext_tiny:8",
    "whisper-base:1",
    "bert-384:8",
    "esrgan:1",
    "vae:1",
    "unet3d:1",
    "crnn:8",
]

# No kernel or estimate is fitted to these.
HELD_OUT = [
    "regnet_y_1_6gf:8",
    "deeplabv3_resnet50:1",
    "efficientnet_v2_s:8",
    "deit_small_patch16_224:8",
    "mobilevit_s:8",
    "cspdarknet53:8",
    "yolo11s-pose:4",
    "hubert-base:1",
    "roberta-256:8",
    "siglip-vision:4",
]

# With the above, what the suite `cliffs` searches.
OTHERS = [
    "resnext50_32x4d:8",
    "shufflenet_v2_x1_0:8",
    "mobilenet_v3_large:8",
    "inception_v3:8",
    "maxvit_t:4",
    "densenet121:8",
    "squeezenet1_1:8",
    "vit_b_16:8",
    "lraspp_mobilenet_v3_large:1",
    "r2plus1d_18:2",
    "s3d:2",
    "raft_small:1",
    "convnextv2_tiny:8",
    "poolformer_s12:8",
    "mixer_s16_224:8",
    "pvt_v2_b1:8",
    "convmixer_768_32:2",
    "ghostnetv2_100:8",
    "edgenext_small:8",
    "resnest26d:8",
    "levit_128:8",
    "hrnet_w18_small:8",
    "yolov10n:1",
    "yolo11n-obb:1",
    "wav2vec2-base:1",
    "clip-vision:8",
    "gpt2-512:1",
    "t5-encoder:4",
    "llama-512:1",
    "vocoder:1",
    "style:1",
    "large-kernel:8",
]
