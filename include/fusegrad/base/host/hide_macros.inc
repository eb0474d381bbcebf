// Sets aside the macros of common hosts whose names this library or xsimd uses. A public header
// includes this before its parts, and restore_macros.inc after them.

// <windows.h>
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("small")
#undef small

// X11
#pragma push_macro("Bool")
#undef Bool

// <complex.h>
#pragma push_macro("I")
#undef I

// Qt
#pragma push_macro("emit")
#undef emit
#pragma push_macro("slots")
#undef slots

// Unreal Engine and Apple's <AssertMacros.h>
#pragma push_macro("check")
#undef check

// Arduino
#pragma push_macro("abs")
#undef abs
#pragma push_macro("round")
#undef round
#pragma push_macro("bit")
#undef bit
#pragma push_macro("F")
#undef F
#pragma push_macro("A0")
#undef A0
#pragma push_macro("A1")
#undef A1
#pragma push_macro("B1")
#undef B1
