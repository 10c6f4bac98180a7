// Catch, as a program that speaks Stepwell's host protocol (docs/host-protocol.md). A ball falls through ten rows, and
// a paddle on the last row moves left, stays or moves right. Catching the ball earns 1, and missing it earns -1.
//
//   c++ -O2 -std=c++17 examples/catch.cpp -o catch
//   stepwell run --env exec:./catch --policy random --episodes 1000
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

constexpr int SOCKET = 3, CURSOR = 4;
constexpr int COLUMNS = 5, ROWS = 10;

struct Game {
  int ball, row, paddle;

  void reset(int seed) { *this = {int(std::mt19937(seed)() % COLUMNS), 0, COLUMNS / 2}; }
  bool over() const { return row == ROWS - 1; }
  double step(int move) {
    paddle = std::clamp(paddle + move, 0, COLUMNS - 1);
    row++;
    return !over() ? 0 : paddle == ball ? 1 : -1;
  }
};

size_t padded(size_t bytes) { return (bytes + 7) / 8 * 8; }

// Moves exactly `size` bytes. The worker closes the socket when it has no more use for this host.
template <class Io>
void transfer(Io io, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t moved = io(SOCKET, static_cast<char*>(data) + done, size - done);
    if (moved <= 0) std::exit(0);
    done += moved;
  }
}

struct Reply {
  std::string fields, specs = "", body = "";

  template <class T>
  Reply& add(std::string name, std::string dtype, std::string shape, const std::vector<T>& values) {
    specs += specs.empty() ? "" : ",";
    specs += R"({"name":")" + name + R"(","dtype":")" + dtype + R"(","shape":[)" + shape + "]}";
    body.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    body.resize(padded(body.size()));
    return *this;
  }

  // A bare message has no header. In its place go the 8 bytes that its request had there.
  void send(std::string bare = "") {
    std::string header = bare.empty() ? "{" + fields + R"(,"tensors":[)" + specs + "]}" : bare;
    uint32_t headerLength = bare.empty() ? header.size() : 0;
    uint32_t lengths[2] = {uint32_t(8 + padded(header.size()) + body.size()), headerLength};
    header.resize(padded(header.size()));
    std::string message = std::string(reinterpret_cast<char*>(lengths), 8) + header + body;
    transfer(write, message.data(), message.size());
  }
};

// Tells the worker which episode to blame if this process hangs or crashes.
void enter(int32_t slot) {
  if (pwrite(CURSOR, &slot, sizeof slot, 0) < 0) std::abort();
}

int main() {
  std::map<int, Game> games;
  while (true) {
    uint32_t lengths[2];
    transfer(read, lengths, 8);
    bool bare = lengths[1] == 0;
    std::string header(bare ? 8 : padded(lengths[1]), '\0');
    transfer(read, header.data(), header.size());
    std::vector<int32_t> body((lengths[0] - 8 - header.size()) / 4);
    transfer(read, body.data(), body.size() * 4);

    // A simulator that takes arguments would use a JSON library. This one needs only the type and the number of rows.
    auto is = [&](std::string type) { return header.rfind(R"({"type":")" + type + '"', 0) == 0; };
    if (is("open")) {
      Reply{R"("type":"ready","protocol":1,"bare":true,)"
            R"("observationSpace":{"type":"box","shape":[3],"dtype":"float32"},)"
            R"("actionSpace":{"type":"discrete","n":3,"start":-1})"}
          .send();
    }
    if (!bare && !is("reset") && !is("step")) continue;

    // Either request holds two int32 tensors: the slots, then their seeds or their actions.
    uint32_t kindAndRows[2];
    std::memcpy(kindAndRows, header.data(), 8);
    int rows = bare ? kindAndRows[1] : std::stoi(header.substr(header.find(R"("shape":[)") + 9));
    const int32_t *slots = body.data(), *values = slots + body.size() / 2;
    bool resetting = bare ? kindAndRows[0] == 0 : is("reset");
    std::vector<float> observations;
    std::vector<double> rewards(rows);
    std::vector<uint8_t> terminated(rows), truncated(rows);
    for (int row = 0; row < rows; row++) {
      enter(slots[row]);
      Game& game = games[slots[row]];
      if (resetting) game.reset(values[row]);
      else rewards[row] = game.step(values[row]);
      terminated[row] = game.over();
      observations.insert(observations.end(), {float(game.ball), float(game.row), float(game.paddle)});
    }
    enter(-1);

    std::string n = std::to_string(rows);
    Reply{R"("type":"result")"}
        .add("observation", "float32", n + ",3", observations)
        .add("reward", "float64", n, rewards)
        .add("terminated", "bool", n, terminated)
        .add("truncated", "bool", n, truncated)
        .send(bare ? header : "");
  }
}
