"""Every size at which torchinc changes how it computes, each with what set it.

The answers don't depend on them, beyond rounding. Work is counted in products: the multiplications
of a matrix product.
"""

# Threads.
ONE_CORE_PRODUCTS = (
    2**23
)  # On fewer, such as a sentence's, a second thread costs more than it saves.
PRODUCTS_PER_VALUE = 16  # What an elementwise operator costs.
CACHED_VALUES = 2**19  # What one core's cache holds. Sums of no more are fastest on that core.
TORCH_THREADS_FROM = 32768  # The fewest values that torch gives to several threads.
SKINNY_SIDE = 64  # A product with a side this short is bound by memory traffic.

# A sentence. Up to this many rows, the cost is the number of operators and not their size.
SENTENCE_ROWS = 64
SENTENCE_PRODUCTS = 2**25  # For all its dense layers together. With more, a second thread pays.

# oneDNN's convolutions run up to twice as fast as torch's matrix product on CPUs that MKL is not
# tuned for. But oneDNN compiles code for each new shape, which takes about a millisecond. So the
# rows are rounded up to few distinct counts, and small products don't go that way.
CONVOLUTION_MIN_ROWS = CONVOLUTION_MAX_ROW_MULTIPLE = 256
CONVOLUTION_MIN_WEIGHTS = 4096

# The same for a wrapped module's dense layers. First the fewest rows that make up for rearranging
# the weights, then the fewest products that make up for compiling, and the narrowest weights.
WRAPPED_MIN_ROWS, WRAPPED_MIN_ROWS_WITH_GRADIENTS = 64, 512
WRAPPED_MIN_PRODUCTS, WRAPPED_MIN_WIDTH = 2**25, 256

# Encoders.
ROWS_PER_CHUNK = 2048  # The activations of this many rows stay in the cache.
MIN_ROWS_TO_DEDUPLICATE = 256  # Fewer have too few repeats to pay for sorting them.
MAX_TABLE_OF_PRODUCTS = 2**24  # Values. A larger table is too slow to read at random.
MAX_REMEMBERED_KEYS = 2**15  # Rows of keys, for each set of tables. With six tables, about 8 MB.
MAX_ROWS_TO_REMEMBER = 128  # With more, hashing them all costs less than looking each up.
MAX_VALUES_TO_COMPARE = 4096  # For finding a NaN in one operator, whose loop isn't vectorized.

# The parser. On the host, more states than this at once fall out of the cache. On a device, they
# take memory.
STATES_AT_ONCE_ON_HOST, STATES_AT_ONCE_ON_DEVICE = 2048, 2**18
STATES_WORTH_THREADS = 256
