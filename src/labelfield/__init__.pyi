from .data.loading import load_dataset as load_dataset
from .data.outputs.request import Outputs as Outputs
from .errors import InputError as InputError
from .estimators.batch import label_files as label_files
from .runtime.tasks import workers as workers
from .estimators.modelfile import load as load
from .estimators.region_labeler import RegionLabeler as RegionLabeler
from .estimators.segmenter import Segmenter as Segmenter
