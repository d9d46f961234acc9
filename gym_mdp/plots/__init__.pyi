from .errors import convergence as convergence
from .tables import policy as policy
from .tables import q_values as q_values
from .tables import values as values
from .terminal import arrows as arrows
