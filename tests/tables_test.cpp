// load_table and save_table. The .npy files were written by NumPy (see reference/generate.py).
#include <sys/stat.h>

#include "support/check.hpp"
#include "support/files.hpp"

namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

Floats cells(const fg::Table& table) { return {table.data(), table.data() + table.size()}; }

const test::Folder folder;

std::string reference(const std::string& name) { return test::reference_file(name + ".npy"); }

fg::Table parsed(const std::string& text, const fg::TableOptions& options = {}) {
  return fg::load_table(folder.write("table.csv", text), options);
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    for (const bool high : {big_endian, !big_endian})
      bytes += static_cast<char>(high ? unit >> 8 : unit);
  }
  return bytes;
}

}  // namespace

TEST_CASE(".npy files of any real type, byte order and layout") {
  for (const char* name : {"f4", "f8_fortran", "f8_big_endian", "f2", "i2", "i8", "version3"}) {
    CAPTURE(name);
    const fg::Table table = fg::load_table(reference(name));
    CHECK(table.cols() == 2);
    CHECK(table(1, 1) == 40);
    CHECK(cells(table) == Floats{1, -2, 3, 40, -5, 6});
  }
  CHECK(fg::load_table(reference("vector")).rows() == 2);
  CHECK(cells(fg::load_table(reference("vector"))) == Floats{0, 200});
  CHECK(fg::load_table<double>(reference("huge_value"))(0, 0) == 1e300);
}

TEST_CASE("a .npy file that is no table is refused") {
  CHECK_FAILS(fg::load_table(reference("rank3")), "this array has 3");
  CHECK_FAILS(fg::load_table(reference("complex")), "dtype \"<c8\"");
  CHECK_FAILS(fg::load_table(reference("huge_value")), "too large for float");
  CHECK_FAILS(fg::load_table(reference("f4"), {.columns = {"u"}}), "no column names");

  const std::string whole = test::bytes_of(reference("f4"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_FAILS(fg::load_table(folder.write("cut.npy", whole.substr(0, size))),
                size < 6 ? "magic" : "truncated");
  }
  std::string boastful = whole;
  boastful.replace(boastful.find("(3, 2)"), 29, "(4611686018427387907, 2), }  ");
  CHECK_FAILS(parsed(boastful), "header promises");
  CHECK_FAILS(parsed(std::string("\x93NUMPY\2\0\xFF\xFF\xFF\x7F{", 13)), "the limit is 1048576");
}

TEST_CASE("a damaged .npy header gives an error or the same numbers") {
  const std::string whole = test::bytes_of(reference("f8_fortran"));
  for (std::size_t at = 6; at < 80; ++at) {
    for (const char damage : {'\0', '9', ')', '\'', '\xFF'}) {
      std::string bytes = whole;
      bytes[at] = damage;
      Floats read;
      const bool refused = test::error_of([&] { read = cells(parsed(bytes)); }) != "no error";
      CHECK((refused || read == Floats{1, -2, 3, 40, -5, 6}));
    }
  }
}

TEST_CASE("CSV as it is usually saved") {
  for (const char* text :
       {"1,2.5\n-3,4e1\n", "1,2.5\r\n-3,40", "1,2.5\r-3,40\r", "\n1, +2.5 \n\n-3,40\n \n",
        "\xEF\xBB\xBFu,y\n1,2.5\n-3,40\n", "\"u\",\"y\",\n\"1\",2.5,\n-3,40,\n",
        "u;y\n1;2.5\n-3;40\n", "1\t2.5\n-3\t40\n", "inflow,nanos\n1,2.5\n-3,40\n"}) {
    CAPTURE(text);
    CHECK(parsed(text).cols() == 2);
    CHECK(cells(parsed(text)) == Floats{1, 2.5, -3, 40});
  }
  CHECK(parsed("1e-40\n")(0, 0) == 1e-40F);
  CHECK(parsed("1e-999\n")(0, 0) == 0);
}

TEST_CASE(".columns picks by name, and ignores what the others hold") {
  const std::string log = "date,\"y, \"\"raw\"\"\",u,Ts\n2024-01-05,1,2,4\n\"two\nlines\",3,4,\n";
  const fg::Table table = parsed(log, {.columns = {"u", "y, \"raw\""}});
  CHECK(cells(table) == Floats{2, 1, 4, 3});
  CHECK(table.names()[0] == "u");
  CHECK_FAILS(parsed(log, {.columns = {"v"}}), "no column is named \"v\"; the header has \"date\"");
  CHECK_FAILS(parsed(log, {.columns = {"Ts"}}), "line 3, column 4 (\"Ts\"): the cell is empty");
  CHECK_FAILS(parsed("u,u\n1,2\n", {.columns = {"u"}}), "2 columns are named");
}

TEST_CASE("CSV is never misread") {
  CHECK_FAILS(parsed("a,b\n2024-01-05,12\n"),
              "line 2, column 1 (\"a\"): \"2024-01-05\" is not a number");
  CHECK_FAILS(parsed("1,2\n3,12kg\n"),
              "line 2, column 2: \"12kg\" is not a number; correct it, or leave the column out "
              "with .positions");
  CHECK_FAILS(parsed("1\n2,3,4\n5,6\n"), "line 2: 3 cells, but the first line has 1");
  CHECK_FAILS(parsed("1,2x\n3,4\n"), "cannot tell whether this line is a header");
  CHECK_FAILS(parsed("nan\n3\n"), "\"nan\" is not a number");
  CHECK_FAILS(parsed("1\n1e60\n"), "too large for float");
  CHECK_FAILS(parsed("1\n\"2\n"), "line 2: a quote is never closed");
  CHECK_FAILS(parsed(""), "empty");
  CHECK_FAILS(parsed("u,y\n"), "no rows");
  CHECK_FAILS(parsed(std::string("1\0", 2)), "binary data");

  const std::string from_pandas = "0,1\n0.5,1.5\n";
  CHECK_FAILS(parsed(from_pandas), "cannot tell");
  CHECK(parsed(from_pandas, {.header = true}).rows() == 1);
  CHECK(parsed(from_pandas, {.header = false}).rows() == 2);
}

TEST_CASE("tables as spreadsheets, loggers and people save them") {
  for (const char* text : {
           "u;y\r\n1;2,5\r\n-3;40\r\n",
           "u\ty\n1,0\t2,5\n-3,0\t4,0E+01\n",
           "   u     y\n 1.0   2.5  \n-3.0 \t 40\n",
           "u y\n1 2,5\n-3 40\n",
           "u,y\n1,\"2,5\"\n-3,40\n",
           "u,\ty\n1,\t2.5\n-3,\t40\n",
           "u|y\n1|2.5\n-3|40\n",
           "sep=;\nu;y\n1;2.5\n-3;40\n",
           "Tank experiment\nu,y\n1,2.5\n-3,40\n",
           "Tank, second run\n\nu,y\n1,2.5\n-3,40\n",
           "\"Run 5\" of 7;;;\n2024-01-05;;;\n;;;\nu;y;;\n1;2,5;;\n;;;\n-3;40;;\n",
           "Rate,100\nOperator,none given\n\nu,y\n1,2.5\n-3,40\n",
           "Log of run 5, tank 2\nu y\n1 2.5\n-3 40\n",
           "# it's a \"log\nu,y\n# warm\n1,2.5\n% 7,7\n//8,8\n-3,40\n#9,9\n",
           "# u y\n1.0e+00 2.5e+00\n-3.0e+00 4.0e+01\n",
           "u,y\n[V],(m)\n1,2.5\n-3,40\n",
           "u,y\r\r\n1,2.5\r\r\n\u22123,40\xC2\xA0\r\r\n\x1A",
       }) {
    CAPTURE(std::string(text));
    CHECK(parsed(text).names() == Names{"u", "y"});
    CHECK(cells(parsed(text)) == Floats{1, 2.5, -3, 40});
    CHECK(cells(parsed(text, {.columns = {"Y", "u"}})) == Floats{2.5, 1, 40, -3});
  }
  CHECK(cells(parsed("1,5;2,5\n3,5;4,5\n")) == Floats{1.5, 2.5, 3.5, 4.5});
  CHECK(cells(parsed("Tank experiment\n1,2.5\n-3,40\n")) == Floats{1, 2.5, -3, 40});
  CHECK(parsed("flow rate\n1\n2\n").names() == Names{"flow rate"});
  CHECK(cells(parsed("y;\n1,5;\n2,5;\n")) == Floats{1.5, 2.5});
  CHECK(parsed("#,y\n1,2\n").names() == Names{"#", "y"});
}

TEST_CASE("names in any encoding and case") {
  const std::u16string text = u"\uFEFFH\u00F6he\t\u20AC \U0001F4C8\r\n1\t2\r\n";
  const Names names{"H\xC3\xB6he", "\xE2\x82\xAC \xF0\x9F\x93\x88"};
  for (const bool big_endian : {false, true}) {
    CHECK(parsed(utf16(text, big_endian)).names() == names);
    CHECK(parsed(utf16(text.substr(1), big_endian)).names() == names);
  }
  CHECK(parsed("H\xF6he;\x80\n1;2\n").names() == Names{names[0], "\xE2\x82\xAC"});
  CHECK(parsed("x;H\xF6he\n1;2\n", {.columns = {"H\xC3\x96HE"}})(0, 0) == 2);
  CHECK(parsed("t,T\n1,2\n", {.columns = {"T"}})(0, 0) == 2);
  CHECK_FAILS(parsed("ab,AB\n1,2\n", {.columns = {"Ab"}}), "2 columns are named");
}

TEST_CASE("an index, a date, a note or a half-empty column can be left out") {
  for (const char* text :
       {",u,y\n0,1,2.5\n1,-3,40\n", "time;u;y\n05.01.2024 12:00;1;2,5\n05.01.2024 12:01;-3;40\n",
        "Log of u\ndate,u,y\nJan 5,1,2.5\nJan 6,-3,40\n", "u,y,Ts,\n1,2.5,4,\n-3,40,,\n",
        "u\tTs\ty\n1\t\t2.5\n-3\t\t40\n",
        "u,y,note\n1,2.5,took 3 4 5; then 6\n-3,40,a 5\" pipe\n"}) {
    CAPTURE(std::string(text));
    CHECK(cells(parsed(text, {.columns = {"u", "y"}})) == Floats{1, 2.5, -3, 40});
  }
}

TEST_CASE("what is ambiguous is refused, and an option settles it") {
  const auto settles = [](const std::string& text, const char* cause,
                          const fg::TableOptions& options, const Floats& expected) {
    CAPTURE(text);
    CHECK_FAILS(parsed(text), cause);
    CHECK(cells(parsed(text, options)) == expected);
  };
  settles("1,234\t5\n", "line 1, column 1: in \"1,234\" a mark may", {.decimal = '.'}, {1234, 5});
  settles("1.234;5\n", "may separate thousands", {.decimal = ','}, {1234, 5});
  settles("1,2\n3,4\n5\n\n", "line 3: 1 cell", {.skip_footer = 1}, {1, 2, 3, 4});
  CHECK_FAILS(parsed("day,y\nMon,2\nTotal,2\n", {.columns = {"y"}}), "the row \"Total\" is data");
  CHECK(parsed("day,y\nMon,2\nTotal,2\n", {.columns = {"y"}, .skip_footer = 0}).rows() == 2);
  CHECK(cells(parsed("1.234,5;0,5\n")) == Floats{1234.5, 0.5});
  CHECK(cells(parsed("\"1,234.5\",0.5\n")) == Floats{1234.5, 0.5});
  settles("a;b\n0,5;1\n2;1.250\n", "line 3, column 2 (\"b\"): \"1.250\" has another mark",
          {.decimal = ','}, {0.5, 1, 2, 1250});
  settles("y\n1,5\n2,25\n", "a delimiter or a decimal mark", {.decimal = ','}, {1.5, 2.25});
  settles("y\n1,5\n2,25\n", "line 2", {.columns = {"y"}}, {1.5, 2.25});
  settles("1,05\n2,25\n", "a delimiter or a decimal mark", {.delimiter = ','}, {1, 5, 2, 25});
  settles("t,u\ns,V\n1,2\n", "this line or line 2 is the header", {.units = true}, {1, 2});
  settles("Run,A\nt,u\n1,2\n", "is the header", {.skip_lines = 1}, {1, 2});
  settles("1\t\t2\n3\t\t4\n", "line 1, column 2: the cell is empty", {.delimiter = ' '},
          {1, 2, 3, 4});
  CHECK_FAILS(parsed("id,y\n#1,5\nb,6\n", {.columns = {"y"}}),
              "line 2, column 1 (\"id\"): cannot tell");
  CHECK(cells(parsed("id,y\n#1,5\nb,6\n", {.columns = {"y"}, .comments = false})) == Floats{5, 6});
  CHECK(cells(parsed("1,234;0,5\n")) == Floats{1.234F, 0.5});
}

TEST_CASE("no damaged row passes for a title or a comment") {
  CHECK_FAILS(parsed("u,y\n#N/A,2\n3,4\n"), "line 2, column 1 (\"u\"): \"#N/A\" is not");
  CHECK_FAILS(parsed("1,2\n#DIV/0!,2\n"), "line 2, column 1");
  CHECK_FAILS(parsed("u,y\nNA,NA\n3,4\n"), "line 2, column 1");
  CHECK_FAILS(parsed("u,y\n1\n3,4\n5,6\n"), "line 2: 1 cell, but the header has 2");
  CHECK_FAILS(parsed("1,2\nu,y\n3,4\n"), "line 2, column 1");
  CHECK_FAILS(parsed("y\noops\n1\n2\n"), "line 1: cannot tell");
  CHECK_FAILS(parsed("12kg\n13\n"), "line 1: cannot tell");
  CHECK_FAILS(parsed("y\n1\n\"\"\n2\n"), "line 3, column 1 (\"y\"): the cell is empty");
  CHECK_FAILS(parsed("u,y\n1,5,2,5\n"), "2 names stand above rows of 4 cells");
  CHECK_FAILS(parsed("u,y\n1,2\n3,4,5\n"), "2 names stand above rows of 3 cells");
  CHECK_FAILS(parsed("1 234\t5 678\n"), "\"1 234\" is not a number");
  CHECK_FAILS(parsed("y,note\n1,\"a\n2,\"b\n3,c\n", {.columns = {"y"}}),
              "line 2: a quote is not closed");
  CHECK_FAILS(parsed(std::string(1000000, ',') + "1\n"), "limit of 1,000,000");
  CHECK_FAILS(parsed("\"u\n1 2\n"), "line 1: a quote is never closed");
  CHECK_FAILS(parsed("t,a\n1,2\nt,a,b\n3,4,5\n6,7,8\n"), "line 2: this looks like data");
  CHECK_FAILS(parsed("n,a\nx,2\nn,a,b\ny,4,5\nz,7,8\n", {.columns = {"a"}}), "line 3: 3 cells");
  CHECK_FAILS(parsed("t,v\n0,ovf\nERR,ERR\n2,3.5\n"), "line 2: this looks like data");
  for (const char* text : {"a;b\n#NV;2\n3;4\n", "a\n1\n#NV\n5\n", "#NV;2\n3;4\n", "1;2\n#NV;#NV\n"})
    CHECK_FAILS(parsed(text), "a comment or data");
  CHECK_FAILS(parsed("n,v\n% growth,1\nfoo,2\n", {.columns = {"v"}}), "a comment or data");
  CHECK_FAILS(parsed("a,b\n($5),[6]\n1,2\n"), "line 2");
  CHECK_FAILS(parsed("Preis\n345,75\n1.234,50\n"), "a delimiter or a decimal mark");
  CHECK_FAILS(parsed("Preis\n1 234,50\n2 345,75\n"), "separates thousands");
  for (const char* text : {"0\n0.5\n0.25\n", "0,1\n1,0.5\n2,0.25\n"})
    CHECK_FAILS(parsed(text), "a header or data");
  CHECK(parsed("0\n0.5\n1\n").rows() == 3);
  CHECK(cells(parsed("ms,adc\t\n10,51\t\n20,49\t\n")) == Floats{10, 51, 20, 49});
  std::string late;
  for (int i = 0; i < 2500; ++i) late += "3,4\n";
  CHECK_FAILS(parsed(late + "1,05\n"), "a delimiter or a decimal mark");
  CHECK_FAILS(parsed("PK\3\4"), ".xlsx");
}

TEST_CASE("random tables read back in every dialect, and a spoilt cell is found") {
  fg::Rng rng{5};
  for (int round = 0; round < 1000; ++round) {
    const std::size_t rows = 2 + rng.below(4), cols = 2 + rng.below(4);
    const char delimiter = ",;\t |"[rng.below(5)];
    const bool quoted = rng.below(4) == 0,
               commas = (quoted || delimiter != ',') && rng.below(2) == 0;
    const std::string end =
        std::string(rng.below(2), delimiter) + std::array{"\n", "\r\n", "\r"}[rng.below(3)];
    const std::size_t spoilt = rng.below(2 * rows * cols);
    std::string text =
        std::array{"", "\xEF\xBB\xBF", "Results\n", "# made 5, 6; 7\n\n"}[rng.below(4)];
    for (std::size_t col = 0; col < cols; ++col)
      text += "x" + std::to_string(col) + (col + 1 < cols ? std::string(1, delimiter) : end);
    Floats expected;
    for (std::size_t i = 0; i < rows * cols; ++i) {
      const int whole = static_cast<int>(rng.below(4000)) - 2000;
      expected.push_back(static_cast<float>(whole) + (whole < 0 ? -0.25F : 0.25F));
      const std::string cell =
          std::to_string(whole) + (commas ? ",25" : ".25") + (i == spoilt ? "x" : "");
      text += (quoted ? '"' + cell + '"' : cell) +
              ((i + 1) % cols != 0 ? std::string(1, delimiter) : end);
      if ((i + 1) % cols == 0 && rng.below(5) == 0) text += end;
    }
    CAPTURE(text);
    if (spoilt < rows * cols) {
      CHECK_FAILS(parsed(text), "(\"x" + std::to_string(spoilt % cols) + "\"): ");
    } else {
      CHECK(cells(parsed(text)) == expected);
    }
  }
}

TEST_CASE("save_table keeps every bit and every name") {
  const Floats values{0, 1, -0.0F, 0.1F, 1e-42F, 3.4028235e38F, 7.038531e-26F, 1e20F};
  for (const Names& names :
       {Names{}, Names{"u", "y"}, Names{"100", "200"}, Names{"#a, \"b\"", ""}}) {
    fg::save_table(folder / "out.csv", fg::Table(4, 2, values, names));
    const fg::Table read = fg::load_table(folder / "out.csv");
    CHECK(read.names() == names);
    CHECK(cells(read) == values);
    CHECK(std::signbit(read(1, 0)));
  }
  fg::save_table(folder / "out.csv", fg::BasicTable<double>(1, 2, {0.1, 2}, {"u", "y"}));
  CHECK(test::bytes_of(folder / "out.csv") == "u,y\n0.1,2.0\n");
  fg::save_table(folder / "out.npy", fg::rows<2>(Floats{1, -2, 3, 40, -5, 6}));
  CHECK(test::bytes_of(folder / "out.npy") == test::bytes_of(reference("f4")));

  CHECK_FAILS(fg::save_table(folder / "out.csv", fg::Table(1, 1, {NAN})), "save it as .npy");
  CHECK_FAILS(fg::save_table(folder / "out.csv", fg::Table{}), "empty");
  CHECK(fg::load_table(folder / "out.csv")(0, 1) == 2);
}

TEST_CASE("paths of every kind") {
  const fs::path path = folder.write("\xC3\xA9\xF0\x9F\x93\x88.csv", "7\n");
  CHECK(fg::load_table(path.c_str())(0, 0) == 7);
  CHECK(fg::load_table(path.u8string())(0, 0) == 7);
  CHECK(fg::load_table(path.u16string())(0, 0) == 7);
  CHECK(fg::load_table(fs::directory_entry(path))(0, 0) == 7);
  CHECK_FAILS(fg::load_table("no-such-file.csv"), "cannot open no-such-file.csv: No such file");
  CHECK_FAILS(fg::load_table(fs::temp_directory_path()), "Is a directory");
  CHECK_FAILS(fg::load_table(path)(0, 1), "outside a table of 1 x 1");
}

TEST_CASE(".units never passes over a row of data") {
  const fg::TableOptions units{.units = true};
  for (const char* text : {"x,1\ns,V\n1,2\n3,4\n", "0,1\ns,V\n1,2\n3,4\n", "x,1\ns,1\n1,2\n3,4\n",
                           "Scope,7\n\nx,1\n\ns,V\n1,2\n3,4\n"}) {
    CAPTURE(std::string(text));
    CHECK(cells(parsed(text, units)) == Floats{1, 2, 3, 4});
    CHECK(parsed(text, units).names()[1] == "1");
  }
  for (const char* text : {"u,y\n%,%\n1,2\n3,4\n", "u,y\n,\n1,2\n3,4\n"})
    CHECK(cells(parsed(text, units)) == Floats{1, 2, 3, 4});
  CHECK_FAILS(parsed("u,y\n1,2\n3,4\n", units), "line 2: this looks like data");
}

TEST_CASE("only the wanted columns must be complete") {
  CHECK(cells(parsed("t\tu\ty\tNote\n\t1\t2\n\t3\t4\n", {.columns = {"u", "y"}})) ==
        Floats{1, 2, 3, 4});
  CHECK(cells(parsed("X,CH1,Start,Step,\nSequence,Volt,-1e-3,1e-5,\n0,0.25,\n1,0.5,\n",
                     {.columns = {"CH1"}, .units = true})) == Floats{0.25, 0.5});
  CHECK_FAILS(parsed("u,y,z\n1,2\n3\n", {.columns = {"y"}}), "line 3: 1 cell");
  CHECK_FAILS(parsed("u,y,z\n1,2.25,3\n4,5.", {.columns = {"y"}}), "line 3: 2 cells");
  CHECK_FAILS(parsed("u y z\n1 2 3\n4 6\n7 8 9\n", {.columns = {"y"}}), "line 3: 2 cells");
}

TEST_CASE("columns by position, and a range of rows") {
  const std::string scope = "Record Length,2,,0.0,0.25,\nSource,CH1,,0.1,0.5,\n,,,0.2,0.75,\n";
  CHECK(cells(parsed(scope, {.header = false, .positions = {4, 3}})) ==
        Floats{0.25, 0, 0.5, 0.1F, 0.75, 0.2F});
  const std::string log = "u,y\n0,warming\n1,2\n3,4\nEnd of log\n";
  const fg::Table part = parsed(log, {.positions = {1}, .skip_rows = 1, .max_rows = 2});
  CHECK(cells(part) == Floats{2, 4});
  CHECK(part.names() == Names{"y"});
  CHECK(cells(fg::load_table(reference("f4"), {.positions = {1}, .skip_rows = 1})) ==
        Floats{40, 6});

  CHECK_FAILS(parsed(log, {.positions = {2}}), "columns are 0 to 1");
  CHECK_FAILS(parsed(log, {.skip_rows = 9}), "has 4 rows");
  CHECK_FAILS(parsed(log, {.columns = {"u"}, .positions = {0}}), "got both");
  CHECK_FAILS(parsed("u,y\n-,-\n1,2\n3,4\n", {.skip_rows = 1}), "give .units = true");
  CHECK_FAILS(parsed(log, {.max_rows = 0}), "must be positive");
}

TEST_CASE("gaps are read as NaN on request, and keep their rows") {
  const auto marked = [](const std::string& text) {
    Floats values = cells(parsed(text, {.gaps_as_nan = true}));
    std::replace_if(values.begin(), values.end(), [](float x) { return std::isnan(x); }, -1);
    return values;
  };
  const std::string log = "u,y\n,\n1,\nNaN,2\n\n,\n#N/A,NA\n3,4\n,\n";
  CHECK(marked(log) == Floats{-1, -1, 1, -1, -1, 2, -1, -1, -1, -1, 3, 4});
  CHECK(marked("y\n1\n\n\"\"\n2\n\n") == Floats{1, -1, -1, 2});
  CHECK(marked("1 nan\n\n3 4\n") == Floats{1, -1, 3, 4});
  CHECK_FAILS(parsed(log), ".gaps_as_nan");
  CHECK_FAILS(marked("u,y\n1,2\n3,ovf\n"), "\"ovf\" is not a number");
}

TEST_CASE("a column that float would merge is refused, in text and in .npy") {
  const auto check = [](double (*value_at)(int), bool is_refused) {
    fg::BasicTable<double> log(100, 2, std::vector<double>(200), {"y", "t"});
    for (int i = 0; i < 100; ++i) log(i, 0) = i % 7, log(i, 1) = value_at(i);
    for (const char* name : {"stamps.csv", "stamps.npy"}) {
      CAPTURE(name);
      const auto path = folder.write(name, "");
      fg::save_table(path, log);
      CHECK(fg::load_table<double>(path)(99, 1) == value_at(99));
      CHECK(fg::load_table(path, {.positions = {0}})(99, 0) == 1);
      CHECK(fg::load_table(path, {.skip_rows = 99}).rows() == 1);
      if (is_refused) {
        CHECK_FAILS(fg::load_table(path), "use load_table<double>, or leave the column out");
      } else {
        CHECK(fg::load_table(path)(99, 1) == static_cast<float>(value_at(99)));
      }
    }
  };
  check([](int i) { return 1.7e9 + i; }, true);
  check([](int i) { return -1.7e9 + 100 * i; }, true);                      // Only some merge.
  check([](int i) { return 1.7e9 - i; }, true);                             // the newest first
  check([](int i) { return 1.7e12 + std::floor(i / 3.0); }, true);          // a coarse clock
  check([](int i) { return i < 99 ? i : 98 + 1e-9; }, true);                // only the last two
  check([](int i) { return 1.7e9 + 0.01 * (i ^ 1); }, true);                // out of order
  check([](int i) { return 1.7e9 + i % 50 + 1e6 * (i / 50 == 0); }, true);  // the later run first
  check([](int i) { return 2e7 + 1e3 * std::sin(i) + 0.1; }, false);        // a pressure
  check([](int i) { return 2e9 + 1e-6 * (i % 3); }, false);                 // rounding errors
  check([](int i) { return 1.7e9 + 3600 * i; }, false);                     // Hours stay apart.
  check([](int i) { return 20 + std::exp(-0.2 * i); }, false);              // It settles.
  check([](int i) { return i < 50 ? 0.3 : 0.1 + 0.2; }, false);             // a constant
  check([](int i) { return 1 + 1e-9 * (i % 2) + (i == 9); }, false);        // no order

  CHECK_FAILS(parsed("y;t\n1;16777215,0\n0;16777216,0\n2;16777216,5\n"),
              "line 4, column 2 (\"t\")");
  CHECK_FAILS(parsed("t,y\n1e9,1\n,2\n1000000001,3\n", {.gaps_as_nan = true}), "line 4, column 1");
}

TEST_CASE("a name that starts like a formula is saved as text, and reads back") {
  const Names names{"=1+1", "@x", "-y", "' =z", "'=w"};
  fg::save_table(folder / "out.csv", fg::Table(1, 5, {1, 2, 3, 4, 5}, names));
  CHECK(test::bytes_of(folder / "out.csv").starts_with(R"("' =1+1","' @x","' -y","' ' =z","'=w")"));
  CHECK(fg::load_table(folder / "out.csv").names() == names);
  CHECK(fg::load_table(folder / "out.csv", {.columns = {"@x"}})(0, 0) == 2);
}

TEST_CASE("a table saved to /dev/stdout joins what is printed there") {
  for (const char* mode : {"a", "w"}) {
    const std::string log = folder.write("log.txt", "old\n");
    std::fflush(stdout);
    const pid_t child = test::start_process([&] {
      if (std::freopen(log.c_str(), mode, stdout) == nullptr) return false;
      std::puts("before");
      fg::save_table("/dev/stdout", fg::Table(1, 1, {2}));
      return std::puts("after") >= 0 && std::fflush(stdout) == 0;
    });
    CHECK(test::status_of(child) == 0);
    CHECK(test::bytes_of(log) == std::string(*mode == 'a' ? "old\n" : "") + "before\n2.0\nafter\n");
  }
}

TEST_CASE("a save keeps the file's owner" * doctest::skip(geteuid() != 0)) {
  const auto owner = [](const std::string& path) {
    struct stat found{};
    stat(path.c_str(), &found);
    return std::array{found.st_uid, found.st_gid, found.st_mode & 0777U};
  };
  const test::Folder open;
  fs::permissions(open / "", fs::perms::all);
  const std::string path = open.write("theirs.csv", "1\n");
  REQUIRE((chown(path.c_str(), 1234, 5678) == 0 && chmod(path.c_str(), 0646) == 0));
  for (const uid_t user : {0U, 4321U}) {
    const fg::Table table(1, 1, {static_cast<float>(user)});
    const auto save = [&] { return setuid(user) == 0 && (fg::save_table(path, table), true); };
    CHECK(test::status_of(test::start_process(save)) == 0);
    CHECK(owner(path) == std::array{1234U, 5678U, 0646U});
    CHECK(cells(fg::load_table(path)) == cells(table));
    CHECK(open.count() == 1);
  }
}

TEST_CASE("a number beyond the range is too large or 0, wherever its digits stand") {
  const std::string zeros(400, '0');
  for (const std::string& huge :
       {"1" + zeros, "1" + zeros + "e-5", std::string("0.001e+99999999999")})
    CHECK_FAILS(parsed("1\n" + huge + "\n"), "too large");
  for (const std::string& tiny :
       {"0." + zeros + "1", "0." + zeros + "1e5", std::string("100e-99999999999")})
    CHECK(parsed("1\n" + tiny + "\n")(1, 0) == 0);
  CHECK(std::signbit(parsed("-1e-60\n")(0, 0)));
}

TEST_CASE("a wide path names the same file as its UTF-8") {
  const std::string start = folder / "";
  fg::save_table(std::wstring(start.begin(), start.end()) + L"\u00E4.csv", fg::Table(1, 1, {7}));
  CHECK(cells(fg::load_table(start + "\xC3\xA4.csv")) == Floats{7});
  CHECK_FAILS(fg::load_table(std::u16string{0xDC00}), "not valid Unicode");
}
