// A block's share of an array whose lines start between two aligned accesses, as with
// an odd `inside`. It is copied to shared memory, changed there, and copied back.
//
// The host defines FORM as one of three. PLANES takes whole planes of a strided axis,
// and ROWS takes rows of a contiguous one. Either is copied as one line of up to ROOM
// elements, with any gaps that an input has between them. COLUMNS is then the planes'
// width, or 0 if only the task knows it.
//
// LINES takes up to COLUMNS of a plane's columns. Two blocks that each wrote a part of
// one sector would be slow, so its results begin and end on a sector in every line. For
// that it also works on the next panel's first columns: the halo. In place that would
// be a race, and there it has none.
enum { PLANES, ROWS, LINES };
constexpr bool FLAT = FORM != LINES;
constexpr bool STACKED = FORM == PLANES || !NESTED;  // it takes several of `outside`

#include "finish.cuh"
#include "sheet.cuh"

constexpr int HALO = 32 / sizeof(OUT) - 1, LENGTH = FLAT ? ROOM : COLUMNS + HALO;
constexpr int LANES = TEAM < 32 ? TEAM : 32, WARPS = TEAM / LANES;  // for one column

struct Paneling {
    int count, across;  // its planes if STACKED, or else its columns; panels to a plane
    int lines, taller;  // in a cluster, the first `taller` panels have one line more
};

struct Panel {  // of each array's stride, the host defines the remainder by 8
    typedef Sheet<IN, LENGTH, X_STRIDE> X;
    typedef Sheet<IN, LENGTH, OTHER_STRIDE> Dy;
    typedef Sheet<OUT, LENGTH, Y_STRIDE> Y;
    static constexpr int COPIED = FLAT ? 1 : TEAM * HELD;  // lines
    // The results take the place of x, unless the two lie differently (APART).
    static constexpr int DY_AT = X::packs(COPIED);
    static constexpr int Y_AT = DY_AT + BACKWARD * Dy::packs(COPIED);
    static constexpr int PACKS = Y_AT + APART * Y::packs(COPIED);

    const Arrays& arrays;
    const Paneling& shape;
    const i64 plane, top, left;
    const bool has_halo;
    const int width, lines;  // of each plane, if STACKED
    const int count, columns;
    const X x;
    const Dy dy;
    const Y y;

    INLINE Panel(const Arrays& at, unsigned tile, int rank, const Paneling& shape,
                 uint4* room, const Task& task)
        : arrays(at), shape(shape),
          plane(STACKED ? (i64)tile * shape.count : tile / shape.across),
          top(rank * shape.lines + min(rank, shape.taller)),
          left(STACKED ? 0 : (i64)(tile % shape.across) * shape.count),
          has_halo(!FLAT && (void*)at.y != at.x && at.y != at.other),
          width(FORM != PLANES ? 1 : COLUMNS ? COLUMNS : task.inside),
          lines(shape.lines + (rank < shape.taller)),
          count(min(STACKED ? task.outside - plane : task.inside - left,
                    (i64)shape.count + has_halo * HALO)),
          columns(count * width),
          x(at.x + corner(task.x), task.x, room),
          dy((const IN*)at.other + corner(task.other), task.other, room + DY_AT),
          y(at.y + corner(task.y), task.y, room + APART * Y_AT) {}

    INLINE i64 corner(const Strides& s) const { return s.of(plane, left) + top * s.n; }
    INLINE static int step(const Strides& s) { return STACKED ? s.outside : s.inside; }
    INLINE int length(const Strides& s) const {
        return FLAT ? (count - 1) * step(s) + lines * width : count;
    }

    // c / width, by a multiplication.
    INLINE int plane_of(unsigned c) const {
        return FORM == PLANES ? __umulhi(c, 0xffffffffu / width + 1) : STACKED ? c : 0;
    }
    INLINE int start_of(int c, const Strides& s) const {
        if (FORM == PLANES) return c + plane_of(c) * (step(s) - width);
        return FLAT ? c * step(s) : c;
    }

    INLINE void start_loads(const Task& task) const {
        x.load(FLAT ? 1 : lines, length(task.x), arrays.x, task);
        if (BACKWARD)
            dy.load(FLAT ? 1 : lines, length(task.other), (const IN*)arrays.other, task);
    }

    INLINE void store(const Task& task) const {
        const int all = length(task.y);
        y.store(FLAT ? 1 : lines, all, FLAT ? all : shape.count, has_halo, left == 0);
    }

    INLINE Target target(int c, const Task& task) const {
        const int o = plane_of(c);
        return Target(arrays, plane + o, left + c - o * width, c < columns, task);
    }

    // Calls visit(t) for each t below `count`, and for the rest of the last one's warp,
    // whose lanes must stay together for the shuffles.
    template <class Visit>
    INLINE static void each(int count, Visit visit) {
        for (unsigned t = threadIdx.x; t / 32 * 32 < count; t += THREADS) visit(t);
    }
};

// One thread's share of a column: every TEAM-th line. Only the last may be missing.
struct Share {
    const Panel& panel;
    const int column, member;
    const bool exists, is_full;
    Held<1> item[HELD];

    // Past the last column, a thread reads that one again.
    INLINE Share(const Panel& panel, unsigned t)
        : panel(panel), column(min(t / TEAM, panel.columns - 1u)), member(t % TEAM),
          exists(t / TEAM < panel.columns),
          is_full((HELD - 1) * TEAM + member < panel.lines) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (has(i)) item[i].load(at(panel.x, i), at(panel.dy, i));
    }

    template <class T, int STRIDE>
    INLINE T* at(const Sheet<T, LENGTH, STRIDE>& sheet, int i) const {
        const int pitch = FLAT ? panel.width : Sheet<T, LENGTH, STRIDE>::PITCH;
        T* first = sheet.local + panel.start_of(column, sheet.strides) + member * pitch;
        return first + i * (TEAM * pitch);
    }
    INLINE bool has(int i) const { return i < HELD - 1 || is_full; }

    // The Stats of what this warp holds of the column.
    INLINE Stats stats(const Task& task) const {
        auto value = [&](int i, unsigned) { return item[i].get(0, 0, has(i)); };
        return merge_lanes<LANES>(summarise<HELD>(value, task), task);
    }

    INLINE void finish(Stats whole, const Target& target, const Task& task) const {
        __syncwarp();  // the lanes past the last column have then read it too
        if (!exists) return;
        Finish result(whole, target, task);
        const int label = target.past(panel.top + member);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (has(i))
                store<1>(at(panel.y, i), [&](int) {
                    return result(item[i].get(0, 0), label == i * TEAM, task); });
        // The loss of a column in the halo is left to the panel that owns it.
        if (FLAT || column < panel.shape.count) result.close(task);
    }
};
