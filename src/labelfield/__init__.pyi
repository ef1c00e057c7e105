from .errors import InputError as InputError
from .runtime.tasks import workers as workers
