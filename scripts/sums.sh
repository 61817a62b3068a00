# Part of ./dev: writes all sums of two numbers from 10 to 49 into $cache/data.

get_sums() {
  local first second
  mkdir -p "$cache/data"
  {
    echo prompt,answer
    for first in {10..49}; do
      for second in {10..49}; do echo "What is $first + $second?,$((first + second))"; done
    done
  } >"$cache/data/sums.csv"
}
