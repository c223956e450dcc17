// The entry points of an OpenCL layer. The file that includes this has defined `fill`.
#pragma once

cl_int clGetLayerInfo(cl_layer_info query, size_t capacity, void *value, size_t *size) {
    if (query != CL_LAYER_API_VERSION || capacity < sizeof(cl_layer_api_version) || size)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

static cl_int initialise(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                         const cl_icd_dispatch **table) {
    static cl_icd_dispatch ours;
    fill(next, &ours);
    size_t known = sizeof ours / sizeof(void *);
    *our_count = count < known ? count : known;
    *table = &ours;
    return CL_SUCCESS;
}

// The second has one more parameter, which is not needed.
__typeof__(initialise) clInitLayer __attribute__((alias("initialise")));
__typeof__(initialise) layer_init_with_properties __asm__("clInitLayerWithProperties")
    __attribute__((alias("initialise")));
