"""What a pass over the rows leaves: scatters and triangles, their merges, windows, and the running summary."""

from .running import Kept, cheapest_triangle, keep, reader_of, resolved_triangle, with_rows
from .scales import Scales, all_usable, scales_of
from .scatter import Centred, merge, moments_of, scatter_of
from .triangle import Triangle, triangle_of, triangle_of_scatter
from .windows import Windows
