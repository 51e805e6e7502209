"""The one operator set: close to LiteRT's, and channels-last.

Classes and lower-case instances are operators. Functions are conveniences that build with them.
"""

# ruff: noqa: F403
from litesmith.ops.composite import *
from litesmith.ops.control import *
from litesmith.ops.convolution import *
from litesmith.ops.detection import *
from litesmith.ops.elementwise import *
from litesmith.ops.fourier import *
from litesmith.ops.generators import *
from litesmith.ops.indexing import *
from litesmith.ops.joining import *
from litesmith.ops.linear import *
from litesmith.ops.opaque import *
from litesmith.ops.quantization import *
from litesmith.ops.reductions import *
from litesmith.ops.shapes import *
from litesmith.ops.slicing import *
from litesmith.ops.spatial import *
from litesmith.ops.state import *
