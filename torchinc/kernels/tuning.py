"""Every size at which torchinc changes how it computes, each with what set it.

The answers don't depend on them, beyond rounding. Work is counted in products: the multiplications
of a matrix product.
"""

# Threads.
# On fewer, such as a sentence's, a second thread costs more than it saves.
ONE_CORE_PRODUCTS = 2**23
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
MAX_REMEMBERED_KEYS, MAX_REMEMBERED_TABLES = 2**14, 32  # A full table's keys take about 2.5 MB.
MAX_KEYS_TO_LOOK_UP = 640  # With more, hashing them all costs less than looking each up.
MAX_VALUES_TO_COMPARE = 4096  # For finding a NaN in one operator, whose loop isn't vectorized.

# The parser. On the host, more states than this at once fall out of the cache. On a device, they
# take memory.
STATES_AT_ONCE_ON_HOST, STATES_AT_ONCE_ON_DEVICE = 2048, 2**18
STATES_WORTH_THREADS = 256
# Up to here, each token is multiplied by the lower layer once for all states. With more tokens,
# reading those products at random costs more than making a state's again.
MAX_TOKENS_TO_MULTIPLY_AHEAD = 8192

# Dependency parsing, where many parses advance together.
# One parse starts in each block of this many tokens. Smaller blocks mean fewer steps, but more
# wrong guesses at where a sentence starts.
TOKENS_PER_GUESS = 48
# How far a parse may run beyond the next guess. With no limit, weights that never end a sentence
# would take quadratic time.
OVERRUN_TOKENS = 144
# A batched step has a fixed cost, which is about what this many states save by taking it together.
STATES_TO_BREAK_EVEN = 24
# After this many steps, at least this share of the parses must have ended a sentence. Otherwise the
# sentences are so long that spaCy's steps are faster.
STEPS_BEFORE_GIVING_UP, MIN_SHARE_OF_PARSES_ENDED = 96, 1 / 16

# Entity recognition. All candidates are extended by 4 tokens, and those still open by 12 more.
# Then only the kept ones are, or weights that never close an entity would take quadratic time.
ENTITY_WINDOWS = 4, 12
# These two bound the memory for the table of valid moves, which has a row for each token scored.
CANDIDATES_AT_ONCE, MAX_ENTITY_WINDOW = 4096, 8192

# Groups of a transformer's spans, in word pieces, padding included: the largest group, and as many
# as could be computed in the time that one more call costs.
# A CPU's products are at full speed by 1,000 rows, and a call costs one read of the weights.
MAX_SPAN_GROUP_ON_CPU, CALL_COST_ON_CPU = 1536, 32
# An accelerator needs more rows to be busy, and a call costs some hundreds of kernel launches.
MAX_SPAN_GROUP_ON_ACCELERATOR, CALL_COST_ON_ACCELERATOR = 16384, 2048
