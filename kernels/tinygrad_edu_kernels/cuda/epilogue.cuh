
        if (!C.has(row, column)) return v0;
        index_t at[$arrays];
        for (int array = 0; array < $arrays; array++)
            at[array] = row * nest.strides[array][0] + column * nest.strides[array][1];
        $statements
        return result;
