// fusegrad on several GPUs of one machine.
#pragma once

#include "fusegrad/cuda.hpp"
#include "fusegrad/distributed/replicated_optimizer.hpp"
