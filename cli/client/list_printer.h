#pragma once

#include <google/protobuf/message.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/framework/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {

// Prints a list a page at a time, as a table or as one JSON document. So the first rows come at
// once, and a list of any length takes the same memory.
class ListPrinter {
 public:
  // Each page is a message like `empty`, whose first field has the items.
  ListPrinter(const Arguments& arguments, const google::protobuf::Message& empty,
              std::vector<std::string> header);

  // Call both for each page. A table takes the rows, and JSON the page.
  void AddRow(std::vector<std::string> row);
  void AddPage(const google::protobuf::Message& page);
  void Finish();

 private:
  const bool prints_json_;
  Table table_;
  // The fields of all pages apart from their items, such as failures.
  const std::unique_ptr<google::protobuf::Message> rest_;
  size_t rows_ = 0;
  bool has_items_ = false;
};

}  // namespace berth::cli
