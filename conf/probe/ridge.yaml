defaults:
  - /stage/ridge@_here_
