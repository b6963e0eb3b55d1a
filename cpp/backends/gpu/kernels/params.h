// The arguments of the kernel bodies, in the common subset of C++ and OpenCL C. The includer
// defines Long, Ulong, Int, Uint and Byte. No struct has padding, so all compilers lay it out
// alike. With its buffers, none exceeds the 1024 bytes that OpenCL promises.
// NOLINTBEGIN(modernize-use-using, performance-enum-size)

enum {
  kMaxLoops = 12,
  kMaxPieces = 32,      // Arrays in one launch of a join or a sum.
  kMaxGroupSize = 256,  // Of kernels whose items work together.
  kTileSide = 32,
  kTileRows = 2,  // A depthwise tile's outputs.
  kTileColumns = 4,
  kAttentionLanes = 32,  // The items that share the keys of one query.
  // The rows that an item of a product takes; twice that with a CPU's vectors. A convolution's rows
  // are its pixels, and its columns are its filters.
  kProductItemRows = 4,
  kProductTileRows = 32,  // What a group takes, in steps of kProductTileDepth terms.
  kProductTileColumns = 64,
  kProductTileDepth = 16,
  kProductTilePitch = kProductTileRows + 4,  // Spreads a row's terms over local memory's banks.
  kProductTileItems = kProductTileRows * kProductTileColumns / 16,
};

// For n < 2^31, n / divisor is (MulHi(n, magic) + n) >> shift.
typedef struct {
  Long divisor;
  Uint magic;
  Uint shift;
} Divider;

// Loops over two operands, innermost first.
typedef struct {
  Int unread;  // If an inner struct's first member is read, Mesa 25 copies all the arguments.
  Int rank;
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
  Int strides[kMaxPieces];  // Between the rows of each piece.
  Long splits;
} JoinParams;

typedef struct {
  Long count;
  Divider chunks;  // The items that share a run.
  Divider indices;
  Long length;
  Long run;  // In vectors, as is the part of it that an item takes.
  Long chunk;
  Long has_long_indices;
  Long has_own_indices;  // Each run has an index of its own, and lies in one of the columns.
  Divider columns;
} GatherParams;

enum { kScatterReplaces, kScatterAdds, kScatterMultiplies, kScatterMax, kScatterMin };
typedef struct {
  Long count;
  Divider inner;
  Divider runs;  // Of the updates in a column.
  Long run;
  Long length;
  Long has_own_indices;
  Long combine;
} ScatterParams;

typedef struct {
  Long count;  // Of indices.
  Long per_group;
  Long length;
} CheckIndicesParams;

// What a group found among its indices.
typedef struct {
  Long is_bad;
  Long first_bad;
} IndexStatus;

enum { kPlainTerms, kWeightedTerms, kPaddedTerms };
typedef struct {
  Long count;
  Long has_rows;  // Without them, each vector is a row.
  Divider row;
  Long terms;
  Long term_count;
  Long carries_in;
  Long carries_out;
  Ulong values[kMaxPieces];  // A weight's bits, or the vectors in a padded term's row.
  Int strides[kMaxPieces];   // Between the rows of other terms, in vectors.
} AddNParams;

// As ScalarType has them.
enum {
  kBoolType,
  kInt8Type,
  kInt16Type,
  kInt32Type,
  kInt64Type,
  kUInt8Type,
  kUInt16Type,
  kUInt32Type,
  kUInt64Type,
  kFloat16Type,
  kBFloat16Type,
  kFloat32Type,
  kFloat64Type,
};

// An operand is the number of an input, of a constant or of a step, each counted from its own
// first.
enum {
  kMaxMapInputs = 8,
  kMaxMapConstants = 16,
  kMaxMapSteps = 32,
  kMaxMapStrides = 32,
  kFirstMapConstant = kMaxMapInputs,
  kFirstMapStep = kFirstMapConstant + kMaxMapConstants,
  kMapBlockVectors = 32,  // What an item takes on a CPU.
};

typedef struct {
  Byte fn;
  Byte result;  // Its type.
  Byte arity;
  Byte is_kept;  // Whether a step after the next one reads the result.
  Byte in[3];
} MapStep;

// All that a map computes, and nothing of shapes, layouts or the constants' values. The last step
// gives the output. Unused bytes are 0, so that equal code has equal bytes.
typedef struct {
  Int input_count;
  Int step_count;
  Byte input_types[kMaxMapInputs];
  MapStep steps[kMaxMapSteps];
} MapCode;

// The two innermost loops make a plane, which is cut into vectors, even across its rows.
typedef struct {
  Long count;
  Long vectors;
  Long plane_size;
  Divider plane_vectors;
  Int rank;                     // At least 2.
  Int row_magic;                // 2^16 / min(size[0], 16), rounded up.
  Divider size[kMaxLoops - 1];  // Innermost first. The outermost is not needed.
  Byte dense;                   // A bit for each input that has the output's layout.
  Byte aligned;                 // A bit for each input whose whole vectors are aligned.
  Byte output_is_aligned;
  Byte strides_per_input;
  Byte unused[4];
  Long strides[kMaxMapStrides];  // In elements, innermost first. Each input has an equal share.
  Ulong constants[kMaxMapConstants];  // Bits of the type that the kernel computes in.
  MapCode code;
} MapParams;

enum { kWholeRows, kSumParts, kScaleParts, kMergeParts };
typedef struct {
  Long count;
  Long length;
  Divider inner;  // For groups: the parts of a row.
  Long part_length;
  Long phase;
} SoftmaxParams;

typedef struct {
  Long unread;  // As in LoopNest.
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

enum { kSumOfTerms, kProductOfTerms, kMaxOfTerms, kMinOfTerms };  // As Reduction has them.
enum { kReduceWhole, kReduceParts, kCombineParts };
// A task is one vector of results, or a part of the terms of one.
typedef struct {
  Long tasks;
  Long group_tasks;  // A power of two. The items of a group share each task's terms.
  Long phase;
  Divider vectors;  // Across the columns. A row has one, whose lanes are combined at the end.
  Divider parts;
  Long terms;  // The vectors that make up a result, and a part of them.
  Long part_terms;
  Long length;
  Long inner;
  Long is_rows;
  Long kind;
  Ulong divisor;
} ReduceParams;

typedef struct {
  Long length;
  Divider inner;
  Long k;
  Long largest;
  Long nan_is_first;
  Long has_values;
} SelectParams;

typedef struct {
  Long count;
  Divider inner;
  Long length;
  Long added;  // 1 if the output starts with a zero.
} ScanParams;

enum { kLayerNormRows, kRmsNormRows, kLogSoftmaxRows };
typedef struct {
  Long length;
  Long kind;
  Ulong epsilon;
  Long has_weight;
  Long has_bias;
} NormalizeParams;

enum { kNoMask, kMaskKeeps, kMaskAdds };
enum { kLenientSoftmax, kPlainSoftmax, kGuardedSoftmax };
enum { kAttentionColumns = 64 };
typedef struct {
  Long count;
  Divider strips;  // Of the values' columns.
  Divider queries;
  Long keys;
  Long depth;
  Long value_depth;
  Long q_stride;  // From row to row. All strides are in elements.
  Long k_stride;
  Long v_stride;
  Long mask_stride;
  Long mask_key_stride;
  Int mask;
  Int causal;
  Int softmax;
  Int parts;          // The groups that share the keys of a query.
  Long merged_parts;  // Above 0, this launch merges that many, and reads no keys.
  Ulong scale;
  Ulong masked_score;
  LoopNest q_and_k;  // The heads.
  LoopNest v_and_mask;
} AttentionParams;

typedef struct {
  Long count;
  Divider inner;
  Divider outputs;
  Long length;
  Long most_taps;
  Long reads_bytes;
  Long writes_bytes;
} ResampleParams;

typedef struct {
  Long has_bias;
  Long has_residual;
  Long activation;
} EpilogueParams;

// A product with few outputs cuts its sums into parts, each with items of its own.
typedef struct {
  Divider parts;
  Long terms;  // In a part.
  Long outputs;
} SplitParams;

typedef struct {
  Long count;
  Long parts;
  Divider columns;
  EpilogueParams epilogue;
} SumPartsParams;

typedef struct {
  Long count;
  Divider strips;  // Of the columns: one for each item, or for each group of items.
  Divider bands;   // The same of the rows.
  Long m;
  Long n;
  Long k;
  Long lda;
  Long ldb;
  Long a_step;
  Long b_step;
  LoopNest batch;  // In elements.
  EpilogueParams epilogue;
  SplitParams split;
} MatMulParams;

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
  EpilogueParams epilogue;
  SplitParams split;  // Only tiles have parts.
} ConvParams;

typedef struct {
  Long zero;
  Long low;
  Long high;
} RequantizeParams;

enum { kStoresSums, kStoresFloats, kStoresBytes };
typedef struct {
  Long count;
  ConvParams conv;
  Long x_flip;  // These three are 128 for int8, and 0 for uint8.
  Long weight_flip;
  Long output_flip;
  Long stores;
  RequantizeParams own;
  Ulong own_factor;  // From here on, they are for a residual of bytes.
  Long other_zero;
  Ulong other_factor;
  RequantizeParams total;
} IntegerConvParams;

typedef struct {
  Long count;
  Divider n;
  Long m;
  Long k;
  Long bits;
  Long block;
  Long has_zeros;
  EpilogueParams epilogue;
  SplitParams split;
} BlockMatMulParams;

// NOLINTEND(modernize-use-using, performance-enum-size)
