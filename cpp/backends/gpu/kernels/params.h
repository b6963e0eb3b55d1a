// The arguments of the kernel bodies, in the common subset of C++ and OpenCL C. The includer
// defines Long, Ulong and Uint. Every struct is a whole number of 8-byte fields, so all compilers
// lay it out alike. With its buffers, none exceeds the 1024 bytes that OpenCL promises.
// NOLINTBEGIN(modernize-use-using, performance-enum-size)

enum {
  kMaxLoops = 12,
  kMaxPieces = 32,      // Arrays in one launch of a join or a sum.
  kMaxGroupSize = 256,  // Of kernels whose items work together.
  kTileSide = 32,
  kTileRows = 2,  // A depthwise tile's outputs.
  kTileColumns = 4,
  kConvPixels = 4,       // What an item of a convolution takes; twice that with a CPU's vectors.
  kConvTilePixels = 32,  // What a group takes, in steps of kConvTileDepth terms.
  kConvTileFilters = 64,
  kConvTileDepth = 16,
  kConvTilePitch = kConvTilePixels + 4,  // Spreads a pixel's terms over local memory's banks.
};

// For n < 2^31, n / divisor is (MulHi(n, magic) + n) >> shift.
typedef struct {
  Long divisor;
  Uint magic;
  Uint shift;
} Divider;

// Loops over two operands, innermost first.
typedef struct {
  Long rank;
  Divider size[kMaxLoops];
  Long first_stride[kMaxLoops];
  Long second_stride[kMaxLoops];
} LoopNest;

// Unless it says otherwise, `count` is the number of items, each of which takes one vector.

// An item may take several steps of one loop. On a CPU, finding its place costs as much as many
// steps; on a GPU, it takes one, so that neighbouring items touch neighbouring memory.
typedef struct {
  Long count;
  Long first_stride;
  Long second_stride;
} Steps;

typedef struct {
  Long count;
  Uint pattern[16];
} FillParams;

typedef struct {
  Long count;
  LoopNest loops;  // Source and target, in vectors.
  Steps steps;
} CopyParams;

typedef struct {
  Long rows;
  Long columns;
  Long src_stride;
  Long dst_stride;
  Divider row_tiles;
  Divider column_tiles;
  LoopNest matrices;
} TransposeParams;

typedef struct {
  Long count;
  Divider row;  // The vectors of a joined row that this launch moves.
  Long rows;
  Long rows_per_item;
  Long joined_stride;
  Long ends[kMaxPieces];
  Ulong repeated;  // A bit for each piece that has one row for all.
  Long splits;
} JoinParams;

enum { kPlainTerms, kWeightedTerms, kPaddedTerms };
typedef struct {
  Long count;
  Divider row;
  Long terms;
  Long term_count;
  Long carries_in;
  Long carries_out;
  Ulong values[kMaxPieces];  // A weight's bits, or the vectors in a row.
} AddNParams;

enum { kAddOp, kMultiplyOp, kMaximumOp, kMinimumOp, kSubtractOp, kDivideOp };
typedef struct {
  Long count;
  Long op;
  Long first_is_scalar;  // Along the innermost loop.
  Long second_is_scalar;
  LoopNest loops;  // In elements.
  Steps steps;
  Divider step_items;  // The items that share steps: a step's worth of the output.
} BinaryParams;

enum { kReluOp, kLeakyReluOp, kClipOp, kSigmoidOp, kHardSigmoidOp, kHardSwishOp, kChannelsReluOp };
typedef struct {
  Long count;
  Long op;
  Ulong low;  // Bits of the type that the kernel computes in.
  Ulong high;
  Ulong slope;
  Ulong offset;
  Divider channels;
} UnaryParams;

enum { kWholeRows, kSumParts, kScaleParts };
typedef struct {
  Long count;
  Long length;
  Divider inner;  // For groups: the parts of a row.
  Long part_length;
  Long phase;
} SoftmaxParams;

typedef struct {
  Long input;
  Long output;
  Long size;
  Long stride;
  Long dilation;
  Long before;
  Long after;
} AxisParams;

enum { kMaxOfWindow, kMeanOfInput, kMeanWithPadding };
enum { kNoActivation, kReluActivation, kRelu6Activation, kClip6Activation, kHardSwishActivation };
typedef struct {
  Long count;
  Divider vectors;  // These three take an item's index apart.
  Divider across;
  Divider down;
  AxisParams rows;
  AxisParams columns;
  Long channels;  // Of the input.
  Long out_channels;
  Long vectors_per_item;  // Of a pool.
  Long kind;              // The pool, or the activation.
  Long per_subtotal;
  Long has_bias;
  Divider multiplier;
} WindowParams;

typedef struct {
  Long pixels;
  Long vectors;        // In a pixel.
  Long group_vectors;  // How many of them a group takes: a power of two.
  Divider blocks;      // Groups per image.
  Long is_mean;
  Ulong divisor;
  Long per_subtotal;
} GlobalPoolParams;

typedef struct {
  Long count;
  Divider strips;  // Of a group's filters: one for each item, or for each group of items.
  Divider groups;
  Divider across;  // These two take a pixel's index apart, and the next two a term's.
  Divider down;
  Divider group_channels;
  Divider window_columns;
  AxisParams rows;
  AxisParams columns;
  Long pixels;
  Long depth;
  Long channels;
  Long filters;
  Long group_filters;
  Long has_bias;
  Long has_residual;
  Long activation;
} ConvParams;

// NOLINTEND(modernize-use-using, performance-enum-size)
