add_test(NAME layers COMMAND /usr/bin/python3 -B -m pytest -q -p no:cacheprovider
                             ${CMAKE_CURRENT_SOURCE_DIR})
