"""The user's end of a terminal in a job: it joins this process's input and output to a stream."""
