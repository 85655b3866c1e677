/* The arguments that generated code passes to a plugin's functions. Each is a type that knows how
 * to fetch its value, and which parameter types may take it. */
#pragma once
#include "jitsvc/placed.cuh"

/* Never defined. A probe compile calls it to have a type spelled out in the list of symbols. */
template <class Tag, class T>
__device__ void jitsvc_signature(T *);

/* Complete only in a unit that includes their headers. */
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace jitsvc::glue
{

struct context {
    const word *w;
    float4 p;
    int x, y;
};

/* Stand-ins for an argument, never evaluated. */
template <class... Allowed>
struct only {
    template <class T>
    requires(same<const T, const Allowed> || ...) __device__ operator T() const;
};
struct anything {
    template <class T>
    __device__ operator T() const;
};
struct unrelated {
};
using integer = only<int, unsigned, long, unsigned long, long long, unsigned long long>;
struct any_integer {
    template <class T>
    requires(!__is_class(T) && !__is_enum(T) && T(0.5) == T(0)) __device__ operator T() const;
};
struct any_number {
    template <class T>
    requires(!__is_class(T) && !__is_enum(T) && T(0.5) <= T(1)) __device__ operator T() const;
};

template <class... Underlying> /* with none, any enum */
struct enum_of {
    template <class T>
    requires(__is_enum(T) &&
             (!sizeof...(Underlying) || ... || same<__underlying_type(T), Underlying>)) __device__
    operator T() const;
};

template <class... T>
struct types {
};

/* How the host is told a type of number, as in engine/declared.c; 0 for any other type. */
template <class T>
constexpr unsigned type_code = same<T, long long> || same<T, long>                     ? 1
                               : same<T, unsigned long long> || same<T, unsigned long> ? 2
                               : same<T, int>                                          ? 3
                               : same<T, unsigned>                                     ? 4
                               : same<T, float>                                        ? 5
                               : same<T, double>                                       ? 6
                               : same<T, short>                                        ? 7
                               : same<T, unsigned short>                               ? 8
                               : same<T, signed char> || same<T, char>                 ? 9
                               : same<T, unsigned char>                                ? 10
                               : same<T, bool>                                         ? 11
                                                                                       : 0;

template <class T, class Accepted = only<T>>
struct argument {
    using type = T;
    using accepted = Accepted;
    using refused = void; /* if not void, a parameter that also takes this is wrong */
    using loose = T;      /* stands for whichever of `pointees` the parameter points to */
    using pointees = types<>;
    static constexpr int at = 0;
    static constexpr bool is_number = false;
    static constexpr unsigned element = 0; /* of a pointer: its alignment << 24 | its size */
    static constexpr unsigned long long pointer_bit = 0;
};

#define JITSVC_FETCH static __device__ __forceinline__ auto get(const context &c)

struct pixel : argument<float4, anything> {
    JITSVC_FETCH
    {
        return c.p;
    }
};

template <int Axis>
struct position : argument<int, integer> {
    JITSVC_FETCH
    {
        return Axis == 0 ? c.x : c.y;
    }
};

template <class T>
struct also {
    using accepted = only<T>;
};
template <>
struct also<float> {
    using accepted = only<float, __half, __nv_bfloat16>;
};
template <>
struct also<long long> {
    using accepted = only<long long, long>;
};

template <int At, class T>
struct value : argument<T, typename also<T>::accepted> {
    JITSVC_FETCH
    {
        const word *w = c.w + At;
        if constexpr (same<T, float>)
            return w[0].real[0];
        else if constexpr (same<T, double>)
            return __longlong_as_double(w[0].integer);
        else if constexpr (!__is_class(T))
            return sizeof(T) == 8 ? (T)w[0].integer : (T)w[0].pair[0];
        else {
            T vector;
            memcpy(&vector, w, sizeof vector);
            return vector;
        }
    }
};

template <int At>
struct count : argument<int, integer> {
    JITSVC_FETCH
    {
        return c.w[At].pair[0];
    }
};

/* The word is a double if the kernel takes a float or a double, and otherwise an integer. */
template <int At, class T, class Accepted>
struct number : argument<T, Accepted> {
    static constexpr int at = At;
    static constexpr bool is_number = true;
    JITSVC_FETCH
    {
        return (T)c.w[At].integer;
    }
};

template <class T>
constexpr unsigned element_of = 0; /* __half need not be complete */
template <class T>
requires(sizeof(T) > 0) constexpr unsigned element_of<T> = alignof(T) << 24 | sizeof(T);

template <int At, class T, class... Others>
struct pointer : argument<T *, only<T *, const T *, volatile T *, void *, const void *>> {
    using readonly = const T *;
    using loose = only<T *, const T *, volatile T *, void *, const void *, Others *...,
                       const Others *..., volatile Others *...>;
    using pointees = types<T, Others...>;
    template <class Other>
    using to = pointer<At, Other>;
    static constexpr int at = At;
    static constexpr unsigned element = element_of<T>;
    static constexpr unsigned long long pointer_bit = 1ull << At % 64;
    JITSVC_FETCH
    {
        return (T *)c.w[At].pointer;
    }
};

/* An output that no other pass could write. */
template <int At, class T, class... Others>
struct sole_output : pointer<At, T, Others...> {
    using accepted = only<T *, volatile T *, void *>;
    template <class Other>
    using to = sole_output<At, Other>;
};

template <class Tag>
struct function_pointer {
    void *address;
    template <class F>
    __device__ operator F *() const
    {
#ifdef JITSVC_PROBE
        jitsvc_signature<Tag>((F *)address);
#endif
        return (F *)address;
    }
};

template <int At, class Tag>
struct function : argument<function_pointer<Tag>, anything> {
    using refused = unrelated; /* only a declared type can be checked against the export's */
    JITSVC_FETCH
    {
        return function_pointer<Tag>{c.w[At].pointer};
    }
};

template <int At, class View>
struct image : argument<View, anything> {
    JITSVC_FETCH
    {
        return View(c.w + At);
    }
};

/* Compiled-in values. */
template <class T, class Accepted = anything>
struct fixed : argument<T, Accepted> {
    JITSVC_FETCH
    {
        return T{};
    }
};

template <class T, auto... Values>
struct fixed_vector : argument<T> {
    JITSVC_FETCH
    {
        return T{Values...};
    }
};

template <float... Values>
struct fixed_list : argument<const float *> {
    JITSVC_FETCH
    {
        static const float values[] = {Values..., 0};
        return +values;
    }
};

struct enumerator {
    long long number;
    template <class T>
    requires(__is_enum(T)) __device__ __forceinline__ operator T() const
    {
        return (T)number;
    }
};

/* A whole number, for a parameter that is an enum. */
template <class Arg>
struct enumerated : Arg {
    using type = enumerator;
    using loose = enumerator;
    using accepted = anything;
    JITSVC_FETCH
    {
        return enumerator{Arg::get(c)};
    }
};

#undef JITSVC_FETCH

/* Braces refuse to narrow a number, though the host has checked that it fits. */
template <class From>
struct narrowing {
    From number;
    template <class T>
    requires(!__is_class(T) && !__is_enum(T) && T(0.5) <= T(1)) __device__ __forceinline__
    operator T() const
    {
        return (T)number;
    }
};

/* An argument as the initialiser of a struct's member. */
template <class T>
__device__ __forceinline__ auto member(const T &value)
{
    if constexpr (same<T, long long> || same<T, int> || same<T, unsigned> || same<T, double>)
        return narrowing<T>{value};
    else
        return value;
}

template <class T>
constexpr bool is_collection = __is_class(T) && requires(T &all)
{
    all[0];
};

/* Takes the place of a `code` parameter when a plugin is checked alone. It gives its first
 * argument, or an element of that if it is a collection. */
struct any_code {
    template <class First, class... Rest>
    __device__ auto operator()(First first, Rest...) const
    {
        if constexpr (is_collection<First>)
            return first[0];
        else
            return first;
    }
};

} // namespace jitsvc::glue
