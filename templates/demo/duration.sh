# Prints a number of seconds as minutes and seconds, such as 1:30.
duration() {
  echo "$(($1 / 60)):$(($1 % 100))"
}
