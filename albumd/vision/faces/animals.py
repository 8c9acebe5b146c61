"""Classification of animal faces, which the face models were not trained to reject."""

from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.faces.mesh import FaceRegion
from albumd.vision.networks import load_network

MODEL_FILE = "face_animal.tflite"
INPUT_SIZE_PX = (128, 128)
# Large enough to include ears and fur, and small enough to exclude a pet next to a person.
CROP_SCALE = 1.6
# ImageNet class indices of dogs, cats and bears, and of the other mammals. ImageNet has no class for people.
MAMMAL_CLASS_RANGES = (slice(151, 300), slice(330, 389))


def predict_animal_probability(pyramid: Pyramid, region: FaceRegion) -> float:
    """Return the probability that `region` of a uint8 RGB image shows a non-human mammal."""
    x, y, size, angle = region
    crop = pyramid.crop_window(CropWindow(x, y, CROP_SCALE * size, angle), INPUT_SIZE_PX)
    (probabilities,) = load_network(MODEL_FILE)(crop, 1 / 255)
    return float(sum(probabilities[class_range].sum() for class_range in MAMMAL_CLASS_RANGES))
