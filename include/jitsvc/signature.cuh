/* Matches the arguments of arguments.cuh with a function's parameters, so that a signature which
 * disagrees with the manifest fails to compile instead of converting silently. */
#pragma once
#include "jitsvc/arguments.cuh"

namespace jitsvc::glue
{

template <int... I>
struct indices {
};
template <int N, int... I>
struct indices_below : indices_below<N - 1, N - 1, I...> {
};
template <int... I>
struct indices_below<0, I...> {
    using type = indices<I...>;
};

template <bool First, class A, class B>
struct choose {
    using type = A;
};
template <class A, class B>
struct choose<false, A, B> {
    using type = B;
};

/* This and takes() are functions, because NVRTC emits each instance of a variable template, and
 * the linker is slow to search their long names. */
template <class Call, class... Types>
__device__ constexpr bool callable()
{
    return requires(const Call &call, const Types &...values)
    {
        call(values...);
    };
}

template <int Count>
struct declared_words {
    unsigned at[Count + 1];
};

template <class Call, class Indices, class... Args>
struct indexed_caller;

template <class Call, int... I, class... Args>
struct indexed_caller<Call, indices<I...>, Args...> {
    template <int At, class Stand>
    static __device__ constexpr bool takes()
    {
        return callable<Call, typename choose<I == At, Stand, typename Args::type>::type...>();
    }

    /* A parameter that takes no stand-in at all has a deduced type, which is right by itself. No
     * stand-in is tried without need, since a function with a deduced result is compiled for it. */
    template <int At, class Arg>
    static __device__ constexpr bool suits()
    {
        if constexpr (!same<typename Arg::refused, void>)
            return !takes<At, typename Arg::refused>();
        else if constexpr (same<typename Arg::accepted, anything>)
            return true;
        else
            return takes<At, typename Arg::accepted>() || !takes<At, anything>();
    }
    static constexpr bool fits =
        callable<Call, typename Args::type...>() && (suits<I, Args>() && ...);

    template <class OtherCall>
    static constexpr bool also_suits = callable<OtherCall, typename Args::type...>();

    template <class Result>
    static constexpr bool gives = requires(const Call &call, const typename Args::type &...values)
    {
        requires same<const decltype(call(values...)), const Result>;
    };

    template <int At, class Arg>
    static __device__ constexpr bool is_to_blame()
    {
        if constexpr (callable<Call, typename Args::type...>())
            return !suits<At, Arg>();
        else if constexpr (callable<Call, typename choose<(I < 0), Args, anything>::type...>())
            return !callable<Call,
                             typename choose<I == At, typename Args::type, anything>::type...>();
        else
            return takes<At, anything>();
    }
    static __device__ constexpr int first_to_blame()
    {
        int first = -1;
        if constexpr (!fits)
            ((first = first < 0 && is_to_blame<I, Args>() ? I : first), ...);
        return first;
    }
    /* The position of an argument that disagrees, or -1. */
    static constexpr int blamed = first_to_blame();

    template <int At, class First, class... Rest>
    static __device__ constexpr unsigned code_among()
    {
        if constexpr (takes<At, only<First>>() || takes<At, enum_of<First>>())
            return type_code<First>;
        else if constexpr (sizeof...(Rest) > 0)
            return code_among<At, Rest...>();
        else
            return 0;
    }
    /* The type that the kernel has for a number, or the element that it points to. */
    template <int At, class Arg>
    static __device__ constexpr unsigned declaration()
    {
        if constexpr (Arg::is_number)
            return code_among<At, long long, int, unsigned, unsigned long, float, long,
                              unsigned long long, double, short, unsigned short, signed char, char,
                              unsigned char, bool>();
        else
            return Arg::element;
    }
    template <int Words>
    static __device__ constexpr declared_words<Words> declared()
    {
        declared_words<Words> all = {};
        ((all.at[Args::at] |= declaration<I, Args>()), ...);
        return all;
    }
    /* A bit for each of these words that the kernel does not declare as an integer of 64 bits. */
    template <int Words, int... At>
    static __device__ constexpr unsigned long long narrow_sizes()
    {
        unsigned long long bits = 0, bit = 1;
        ((bits |= declared<Words>().at[At] > type_code<unsigned long> ? bit : 0,
          bit = bit << 1 | bit >> 63),
         ...);
        return bits;
    }

    template <int At, class Arg>
    static __device__ constexpr unsigned long long bit_if_unconst()
    {
        if constexpr (Arg::pointer_bit == 0)
            return 0;
        else
            return takes<At, typename Arg::readonly>() ? 0 : Arg::pointer_bit;
    }
    /* A bit, at its word, for each pointer that the kernel might write through. */
    static constexpr unsigned long long unconst_pointers = (0ull | ... | bit_if_unconst<I, Args>());

    template <int At, class Arg>
    static __device__ __forceinline__ auto fetch(const context &c)
    {
        if constexpr (Arg::is_number && (declaration<At, Arg>() == type_code<float> ||
                                         declaration<At, Arg>() == type_code<double>))
            return __longlong_as_double(c.w[Arg::at].integer);
        else
            return Arg::get(c);
    }

    static __device__ __forceinline__ auto run(const word *w, float4 p = {}, int x = 0, int y = 0)
    {
        return Call{}(fetch<I, Args>(context{w, p, x, y})...);
    }
};

/* Gives each enum and pointer the type that its parameter has, if the manifest's will not do. */
template <class Call, class Indices, class... Args>
struct matcher;

template <class Call, int... I, class... Args>
struct matcher<Call, indices<I...>, Args...> {
    template <int At, class Arg>
    static __device__ Arg match(types<>);
    template <int At, class Arg, class First, class... Rest>
    static __device__ auto match(types<First, Rest...>)
    {
        if constexpr (callable<Call, typename choose<I == At, First *,
                                                     typename Args::loose>::type...>() ||
                      callable<Call,
                               typename choose<I == At, First *, typename Args::type>::type...>())
            return typename Arg::template to<First>{};
        else
            return decltype(match<At, Arg>(types<Rest...>{})){};
    }

    template <class Arg>
    static constexpr bool is_whole = Arg::is_number || same<typename Arg::accepted, only<int>>;
    template <class Arg, bool AnyPointer>
    using open = typename choose<is_whole<Arg> || (AnyPointer && Arg::pointer_bit != 0), anything,
                                 typename Arg::type>::type;
    template <int At, class Stand, bool AnyPointer>
    static __device__ constexpr bool takes()
    {
        return callable<Call, typename choose<I == At, Stand, open<Args, AnyPointer>>::type...>();
    }

    template <int At, class Arg>
    static __device__ constexpr bool is_enum()
    {
        if constexpr (is_whole<Arg> && !same<typename Arg::type, enumerator>)
            return (takes<At, enum_of<>, false>() && !takes<At, unrelated, false>()) ||
                   (takes<At, enum_of<>, true>() && !takes<At, unrelated, true>());
        else
            return false;
    }

    static __device__ auto matched()
    {
        if constexpr (callable<Call, typename Args::type...>())
            return indexed_caller<Call, indices<I...>, Args...>{};
        else if constexpr ((is_enum<I, Args>() || ...))
            return matcher<
                Call, indices<I...>,
                typename choose<is_enum<I, Args>(), enumerated<Args>, Args>::type...>::matched();
        else
            return indexed_caller<Call, indices<I...>,
                                  decltype(match<I, Args>(typename Args::pointees{}))...>{};
    }
};

template <class Call, class... Args>
using caller =
    decltype(matcher<Call, typename indices_below<sizeof...(Args)>::type, Args...>::matched());

} // namespace jitsvc::glue
