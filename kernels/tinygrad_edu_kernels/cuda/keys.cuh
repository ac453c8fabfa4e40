// What the sorts share. They order unsigned keys, and carry along the place in its row that each came from.
typedef $type T;
typedef $key Key;
typedef $place Place;
typedef $out Out;  // Of the places that a launch writes.

// Keys are in the order of the values, with NaN last and both zeros equal. A key is its own key.
__device__ Key key_of(T value) {
    constexpr Key SIGN = Key(1) << (8 * sizeof(T) - 1), ALL = SIGN | (SIGN - 1);
    typename Raw<sizeof(T)>::Type raw;
    memcpy(&raw, &value, sizeof value);
    Key bits = 0;
    memcpy(&bits, &raw, sizeof raw);
    if constexpr (is_same<T, float> || is_same<T, double>)  // Of negative floats, the one with more bits is less.
        return value != value ? ALL : value == 0 ? SIGN : bits & SIGN ? ~bits : bits | SIGN;
    else return T(-1) < T(0) ? bits ^ SIGN : bits;
}

// Row-major rows to be sorted. Until a launch has moved them there are no `places`, and each is where it came from.
struct Unsorted {
    index_t rows, length, flipped;  // Flipping the bits of the keys reverses their order.
    const T* values;
    const Place* places;

    __device__ Key key(index_t row, index_t at) const { return key_of(values[row * length + at]) ^ Key(flipped); }
    __device__ Place place(index_t row, index_t at) const { return places ? places[row * length + at] : at; }
};

struct Sorted {
    Key* keys;  // If they are wanted.
    Out* places;

    __device__ void put(index_t at, Key key, Place place) const {
        if (keys) keys[at] = key;
        places[at] = place;
    }
};

