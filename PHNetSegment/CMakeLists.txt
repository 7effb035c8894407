set(MODULE_NAME PHNetSegment)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
slicerMacroBuildScriptedModule(NAME ${MODULE_NAME} SCRIPTS ${scripts} WITH_GENERIC_TESTS)

# That macro takes files from this folder only. The others are gathered, and go to the same place.
set(gathered ${CMAKE_CURRENT_BINARY_DIR}/gathered)
function(gather list root pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${root} ${root}/${pattern})
  foreach(file ${files})
    configure_file(${root}/${file} ${gathered}/${file} COPYONLY)
  endforeach()
  set(${list} ${files} PARENT_SCOPE)
endfunction()
gather(trainer ${PROJECT_SOURCE_DIR}/training phnet_train/*.py)
gather(resources ${PROJECT_SOURCE_DIR} Resources/*)

ctkMacroCompilePythonScript(
  TARGET_NAME ${MODULE_NAME}Gathered
  SOURCE_DIR ${gathered}
  SCRIPTS "${trainer}"
  RESOURCES "${resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
