// Slots: the indices, a status for each group. A group looks for the first of its share of the
// indices that is out of range.
KERNEL(CheckIndicesParams, 2) {
  LOCAL_ARRAY(Index, shared, kMaxGroupSize);
  GLOBAL const T* indices = (GLOBAL const T*)SLOT(0);
  const Index first = GroupId() * (Index)p.per_group;
  const Index end = Smaller(first + (Index)p.per_group, (Index)p.count);

  Index bad = end;
  for (Index i = first + Lane(); i < end; i += GroupSize()) {
    const T index = indices[i];
    // An index that is still negative is too large as an unsigned number.
    if ((Ulong)(index < 0 ? (Long)index + p.length : (Long)index) < (Ulong)p.length) continue;
    bad = i;
    break;
  }
  shared[Lane()] = bad;
  for (Index apart = GroupSize() / 2; apart > 0; apart /= 2) {
    Barrier();
    if (Lane() < apart) shared[Lane()] = Smaller(shared[Lane()], shared[Lane() + apart]);
  }
  Barrier();
  if (Lane() == 0) {
    GLOBAL IndexStatus* status = (GLOBAL IndexStatus*)SLOT(1) + GroupId();
    status->is_bad = shared[0] < end ? 1 : 0;
    status->first_bad = shared[0] < end ? (Long)indices[shared[0]] : 0;
  }
}
