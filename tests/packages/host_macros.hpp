// Macros that common hosts leave defined. Some are only here to catch a future use of their names.
#pragma once

// <windows.h>
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define near
#define far
#define small char
#define interface struct
#define IN
#define OUT
#define ERROR 0
#define Yield()

// X11
#define Bool int
#define Status int
#define None 0L
#define True 1
#define False 0
#define Success 0
#define Always 2
#define Complex 0

// <complex.h> and <termios.h>
#define I 7
#define B0 0

// Qt
#define emit
#define slots
#define signals public

// Unreal Engine and Apple's <AssertMacros.h>
#define check(condition) static_cast<void>(condition)
#define verify(condition) static_cast<void>(condition)
#define require(condition, label) static_cast<void>(condition)

// Arduino
#define abs(x) ((x) > 0 ? (x) : -(x))
#define round(x) static_cast<long>((x) + 0.5)
#define sq(x) ((x) * (x))
#define bit(b) (1UL << (b))
#define F(text) (text)
#define PI 3.14159
#define A0 14
#define A1 15
#define B1 1
