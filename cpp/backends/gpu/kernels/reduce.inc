// The terms first, first + step, ... before `end`, of a task whose terms are `stride` elements
// apart.
typedef struct {
  Index first;
  Index step;
  Index end;
  Index stride;
} Share;

FUNCTION Vec Merged(Long kind, Vec a, Vec b) {
  if (kind == kSumOfTerms) return FromRing(ToRing(a) + ToRing(b));
  if (kind == kProductOfTerms) return FromRing(ToRing(a) * ToRing(b));
  return kind == kMaxOfTerms ? MaxOrNaN(a, b) : MinOrNaN(a, b);
}

// The terms are the input's elements, or else the results for its parts.
FUNCTION Vec TermAt(GLOBAL const char* src, bool are_parts, Index at) {
  return are_parts ? *(GLOBAL const Vec*)((GLOBAL const Acc*)src + at)
                   : Load((GLOBAL const T*)src + at);
}

// Short plain sums are added up with compensation, so the error does not grow with the length.
FUNCTION Vec SumOfShare(GLOBAL const char* src, bool are_parts, Share share) {
  Vec total = -Zero();
  Vec lost = -Zero();
  for (Index i = share.first; i < share.end;) {
    const Index end = Smaller(i + 32 * share.step, share.end);
    Vec subtotal = -Zero();
    for (; i < end; i += share.step) subtotal += TermAt(src, are_parts, i * share.stride);
    AddAnything(&total, &lost, subtotal);
  }
  return total;
}

FUNCTION Vec FoldOfShare(Long kind, GLOBAL const char* src, bool are_parts, Share share) {
  if (kind == kSumOfTerms) return SumOfShare(src, are_parts, share);
  Vec result = One();  // With `?:` here, Mesa 25's llvmpipe crashes as it compiles for bytes.
  if (kind != kProductOfTerms) result = TermAt(src, are_parts, 0);
  for (Index i = share.first; i < share.end; i += share.step)
    result = Merged(kind, result, TermAt(src, are_parts, i * share.stride));
  return result;
}

// Stores a row's result from its vector, and from the elements after its last whole vector.
FUNCTION void FinishRow(const ReduceParams* reduce, Vec result, GLOBAL const T* row,
                        GLOBAL T* dst) {
  const bool divides = kIsFloat && reduce->kind == kSumOfTerms;
  VecLanes folded;
  folded.whole = result;
  UNROLL
  for (int apart = kWidth / 2; apart > 0; apart /= 2) {
    VecLanes later = folded;
    UNROLL
    for (int k = 0; k < kWidth / 2; ++k) later.lanes[k] = folded.lanes[k + apart];
    folded.whole = Merged(reduce->kind, folded.whole, later.whole);
  }
  for (Index i = (Index)reduce->length / kWidth * kWidth; i < (Index)reduce->length; ++i)
    folded.whole = Merged(reduce->kind, folded.whole, (Vec)(LoadOne(row + i)));
  StoreOne(divides ? (Acc)(folded.lanes[0] / FromBits(reduce->divisor)) : folded.lanes[0], dst);
}

// Slots: src, dst, the results for the parts. A group takes a few tasks, and its items share each
// one's terms in slices. A group that is too small for its tasks takes them in turns.
KERNEL(ReduceParams, 3) {
  // Only a CPU has vectors of over 32 bytes, and its groups have one item.
  LOCAL_ARRAY(Vec, shared, sizeof(T) > 1 && kWidth == 16 ? 1 : kMaxGroupSize);
  const bool divides = kIsFloat && p.kind == kSumOfTerms;
  const bool is_rows = p.is_rows != 0;
  const Index across = Smaller((Index)p.group_tasks, GroupSize());
  const Index slices = GroupSize() / across;
  // Neighbouring items read neighbouring memory: along a row, or across the columns.
  const Index slice = is_rows ? Lane() % slices : Lane() / across;
  const Index own_task = is_rows ? Lane() / slices : Lane() % across;
  const Index next_slice = is_rows ? 1 : across;

  for (Index done = 0; done < (Index)p.group_tasks; done += across) {
    const Index task = GroupId() * (Index)p.group_tasks + done + own_task;
    const bool has_task = task < (Index)p.tasks;
    Index outer = has_task ? task : 0;
    const Index vector = TakeDigit(&outer, p.vectors);
    const Index first = TakeDigit(&outer, p.parts) * (Index)p.part_terms;
    const Index terms = has_task ? Smaller((Index)p.part_terms, (Index)p.terms - first) : 0;
    // If vectors do not divide the columns, the last overlaps its neighbour.
    const Index column = is_rows ? 0 : Smaller(vector * kWidth, (Index)p.inner - kWidth);
    GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + outer * (Index)p.length * (Index)p.inner;

    Share share = {slice, slices, terms, is_rows ? kWidth : (Index)p.inner};
    if (!is_rows && !divides) {  // Slices in order, so that the first maximum wins.
      const Index length = (terms + slices - 1) / slices;
      share.first = slice * length;
      share.step = 1;
      share.end = Smaller(share.first + length, terms);
    }
    Vec result;
    if (p.phase == kCombineParts) {
      share.stride = (Index)p.vectors.divisor * kWidth;
      GLOBAL const char* parts =
          (GLOBAL const char*)((GLOBAL const Vec*)SLOT(2) +
                               (outer * (Index)p.terms * (Index)p.vectors.divisor + vector));
      result = FoldOfShare(p.kind, parts, true, share);
    } else {
      GLOBAL const char* part = (GLOBAL const char*)(src + (first * share.stride + column));
      result = FoldOfShare(p.kind, part, false, share);
    }

    shared[Lane()] = result;
    for (Index apart = 1; apart < slices; apart *= 2) {
      Barrier();
      if ((slice & (2 * apart - 1)) == 0) {
        result = Merged(p.kind, result, shared[Lane() + apart * next_slice]);
        shared[Lane()] = result;
      }
    }
    Barrier();
    if (slice == 0 && has_task) {
      GLOBAL T* dst = (GLOBAL T*)SLOT(1) + (outer * (Index)p.inner + column);
      if (p.phase == kReduceParts) {
        ((GLOBAL Vec*)SLOT(2))[task] = result;
      } else if (is_rows) {
        FinishRow(&p, result, src, dst);
      } else {
        Store(divides ? (Vec)(result / (Vec)(FromBits(p.divisor))) : result, dst);
      }
    }
  }
}
