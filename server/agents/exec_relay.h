#pragma once

namespace berth {

class ExecRelay {};

}  // namespace berth
