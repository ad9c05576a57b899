"""torchvision's architectures, narrow and shallow, with random weights and without dropout."""

from casebook import GENTLE, PIXELS, SGD, Case
from samples import CLASSES, labelled, segmented
from torch import nn
from torchvision import models
from torchvision.models.convnext import CNBlockConfig
from torchvision.models.efficientnet import FusedMBConvConfig, MBConvConfig
from torchvision.models.mobilenetv3 import InvertedResidualConfig
from torchvision.models.swin_transformer import PatchMergingV2, SwinTransformerBlockV2


def vit():
    model = models.VisionTransformer(16, 4, 2, 2, 16, 24, num_classes=CLASSES)
    nn.init.normal_(model.heads.head.weight, std=0.1)  # from zeros, nothing below it would move at first
    return model


def convnext():
    blocks = [CNBlockConfig(8, 12, 1), CNBlockConfig(12, None, 1)]
    return models.ConvNeXt(blocks, layer_scale=0.5, num_classes=CLASSES)


def mobilenet_v2():
    return models.MobileNetV2(CLASSES, 0.25, [[1, 16, 1, 1], [2, 32, 2, 2]], dropout=0)


def mobilenet_v3():
    rows = [(8, 3, 8, 8, True, "RE", 2), (8, 5, 16, 8, True, "HS", 1)]
    blocks = [InvertedResidualConfig(*row, 1, 1.0) for row in rows]
    return models.MobileNetV3(blocks, 16, CLASSES, dropout=0)


def efficientnet():
    blocks = [FusedMBConvConfig(1, 3, 1, 8, 8, 1), MBConvConfig(2, 3, 2, 8, 16, 2)]
    return models.EfficientNet(blocks, 0, 0, CLASSES, last_channel=16)


def densenet():
    return models.DenseNet(4, (2, 2), 8, 2, num_classes=CLASSES)


def shufflenet():
    return models.ShuffleNetV2([2, 1, 1], [8, 8, 12, 16, 16], CLASSES)


def swin():
    return models.SwinTransformer([2, 2], 8, [2, 1], [2, 2], [4, 4], 2, 0, 0, 0, CLASSES)


def resnext():
    model = models.ResNet(models.resnet.Bottleneck, [1, 1, 1, 1], CLASSES, groups=2, width_per_group=4)
    stem = [model.conv1, model.bn1, model.relu, model.maxpool, model.layer1]
    return nn.Sequential(*stem, model.avgpool, nn.Flatten(), nn.Linear(256, CLASSES))


def regnet():
    blocks = models.regnet.BlockParams([1, 1], [8, 16], [4, 4], [1.0, 1.0], [2, 2], se_ratio=0.25)
    return models.RegNet(blocks, CLASSES, stem_width=8)


def maxvit():
    return models.MaxVit((32, 32), 8, 2, [8, 16], [1, 1], 4, 0.0, num_classes=CLASSES)


def swin_v2():
    parts = {"block": SwinTransformerBlockV2, "downsample_layer": PatchMergingV2}
    return models.SwinTransformer([2, 2], 8, [2, 1], [2, 2], [4, 4], 2, 0, 0, 0, CLASSES, **parts)


def atrous_pyramid():
    pyramid = models.segmentation.deeplabv3.ASPP(3, [2, 3], 4)
    pyramid.project[-1].p = 0
    return nn.Sequential(pyramid, nn.Conv2d(4, CLASSES, 1))


CASES = {
    "tv_resnext": Case(resnext, labelled(3, 20, 20), GENTLE),
    "tv_regnet": Case(regnet, labelled(3, 20, 20), SGD),
    "tv_maxvit": Case(maxvit, labelled(3, 32, 32), SGD),
    "tv_swin_v2": Case(swin_v2, labelled(3, 12, 12), exporters=("dynamo",)),
    "tv_deeplab": Case(atrous_pyramid, segmented(3, 7, 7), SGD, PIXELS),
    "tv_squeezenet": Case(lambda: models.SqueezeNet("1_1", CLASSES, 0), labelled(3, 38, 38), SGD),
    "tv_vit": Case(vit, labelled(3, 16, 16)),
    "tv_convnext": Case(convnext, labelled(3, 16, 16)),
    "tv_mobilenet_v2": Case(mobilenet_v2, labelled(3, 16, 16), GENTLE),
    "tv_mobilenet_v3": Case(mobilenet_v3, labelled(3, 16, 16), SGD),
    "tv_efficientnet": Case(efficientnet, labelled(3, 16, 16), SGD),
    "tv_densenet": Case(densenet, labelled(3, 20, 20), SGD),
    "tv_shufflenet": Case(shufflenet, labelled(3, 48, 48), GENTLE),
    "tv_swin": Case(swin, labelled(3, 16, 16)),
}
