"""The built-in backbones. Each maps standardized images to feature maps, finest first, and uses timm's layer names."""

import keras

from tftrack.geometry import Tensor
from tftrack.layers.quantization import QuantizationPoint
from tftrack.models.backbones.layers import PortedConv

# Per stage: filters, convolutions.
_VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
# Per block: first depthwise kernel size, expanded channels, middle depthwise kernel size. Size 0 omits the convolution.
_MOBILENET_V4_BLOCKS = ((5, 192, 5), (0, 192, 3), (0, 192, 3), (0, 192, 3), (0, 192, 3), (3, 384, 0))
# Per stage: channels, stride.
_RESNET18_STAGES = ((64, 1), (128, 2), (256, 2))
# Per stage: bottleneck channels, blocks, stride, dilation.
_RESNET50_STAGES = ((64, 3, 1, 1), (128, 4, 2, 1), (256, 6, 1, 2), (512, 3, 1, 4))


def apply_vgg16(x: Tensor) -> list[Tensor]:
    """Applies VGG-16 up to stride 16: the AGRCNN paper's 13 convolutions and 4 poolings."""
    stage_outputs, index = [], 0
    for filters, depth in _VGG16_STAGES:
        if index:
            x, index = keras.layers.MaxPooling2D(2, padding="same")(x), index + 1
        for _ in range(depth):
            x, index = PortedConv(filters, 3, source=f"features.{index}")(x), index + 2
        stage_outputs.append(x)
    return stage_outputs[-2:]


def apply_mobilenet_v4(x: Tensor) -> list[Tensor]:
    """Applies MobileNetV4-Conv-Small up to stride 16. It has only convolutions and ReLU, which LiteRT runs fastest."""
    x = PortedConv(32, 3, 2, source="conv_stem", norm_source="bn1")(x)
    for name, filters, size, stride in (("0.0", 32, 3, 2), ("0.1", 32, 1, 1), ("1.0", 96, 3, 2), ("1.1", 64, 1, 1)):
        x = PortedConv(filters, size, stride, source=f"blocks.{name}.conv", norm_source=f"blocks.{name}.bn1")(x)
    fine_features = x
    for index, block in enumerate(_MOBILENET_V4_BLOCKS):
        x = _apply_inverted_bottleneck(x, f"blocks.2.{index}", *block, stride=1 if index else 2)
    return [fine_features, x]


def apply_resnet18(x: Tensor) -> list[Tensor]:
    """Applies ResNet-18 up to stride 16."""
    x, stage_outputs = _apply_resnet_stem(x, padding=3), []
    for stage, (channels, stride) in enumerate(_RESNET18_STAGES, 1):
        x = _apply_basic_block(x, f"layer{stage}.0", channels, stride)
        x = _apply_basic_block(x, f"layer{stage}.1", channels, 1)
        stage_outputs.append(x)
    return stage_outputs[1:]


def apply_resnet50(x: Tensor) -> list[Tensor]:
    """Applies SiamRPN++'s ResNet-50, in which dilation replaces the last two strides: stages 2 to 4 have stride 8."""
    x, stage_outputs = _apply_resnet_stem(x, padding=0), []
    for stage, (channels, block_count, stride, dilation) in enumerate(_RESNET50_STAGES, 1):
        x = _apply_bottleneck(x, f"layer{stage}.0", channels, stride, max(dilation // 2, 1), 3 if stage > 1 else 1)
        for block in range(1, block_count):
            x = _apply_bottleneck(x, f"layer{stage}.{block}", channels, 1, dilation)
        stage_outputs.append(x)
    return stage_outputs[1:]


def _apply_inverted_bottleneck(
    x: Tensor, name: str, start_size: int, expanded_channels: int, middle_size: int, stride: int
) -> Tensor:
    def create_conv(part: str, filters: int | None, size: int = 1, stride: int = 1, relu: bool = True) -> PortedConv:
        return PortedConv(filters, size, stride, relu, source=f"{name}.{part}.conv", norm_source=f"{name}.{part}.bn")

    y = create_conv("dw_start", None, start_size, relu=False)(x) if start_size else x
    y = create_conv("pw_exp", expanded_channels)(y)
    y = create_conv("dw_mid", None, middle_size, stride)(y) if middle_size else y
    y = create_conv("pw_proj", 96, relu=False)(y)
    return QuantizationPoint()(x + y) if stride == 1 else y


def _apply_resnet_stem(x: Tensor, padding: int) -> Tensor:
    x = PortedConv(64, 7, 2, padding=padding, source="conv1", norm_source="bn1")(x)
    return keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))


def _apply_basic_block(x: Tensor, name: str, channels: int, stride: int) -> Tensor:
    y = PortedConv(channels, 3, stride, **_get_sources(name, 1))(x)
    y = PortedConv(channels, 3, relu=False, **_get_sources(name, 2))(y)
    shortcut = PortedConv(channels, 1, stride, relu=False, **_get_sources(name))(x) if stride > 1 else x
    return QuantizationPoint()(keras.ops.relu(shortcut + y))


def _apply_bottleneck(
    x: Tensor, name: str, channels: int, stride: int, dilation: int, shortcut_size: int = 0
) -> Tensor:
    """Applies a bottleneck block. `shortcut_size` is the projection's kernel size, or 0 for an identity shortcut."""
    padding = 0 if stride > 1 else None  # SiamRPN++ does not pad strided convolutions.
    y = PortedConv(channels, **_get_sources(name, 1))(x)
    y = PortedConv(channels, 3, stride, True, dilation, padding, **_get_sources(name, 2))(y)
    y = PortedConv(4 * channels, relu=False, **_get_sources(name, 3))(y)
    if shortcut_size:
        x = PortedConv(4 * channels, shortcut_size, stride, False, dilation, padding, **_get_sources(name))(x)
    return keras.ops.relu(x + y)


def _get_sources(block_name: str, index: int | None = None) -> dict:
    """Returns the `PortedConv` arguments that name convolution `index` of a ResNet block, or its shortcut."""
    convolution, norm = (f"conv{index}", f"bn{index}") if index else ("downsample.0", "downsample.1")
    return {"source": f"{block_name}.{convolution}", "norm_source": f"{block_name}.{norm}"}
