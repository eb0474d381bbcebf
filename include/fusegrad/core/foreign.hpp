// Other libraries' types that a call must leave alone, because their functions share its name.
#pragma once

#include <iterator>

namespace fg::detail {

template <class A>
concept XtensorExpression = requires { typename A::expression_tag; };

// std::accumulate and xt::accumulate take these as their second argument.
template <class A>
concept MayBeGradient = !std::input_iterator<A> && !XtensorExpression<A>;

}  // namespace fg::detail
